-- A project has a row while its readiness report is sent to its notify address each week.
CREATE TABLE weekly_reports (
    project_id bigint PRIMARY KEY REFERENCES projects ON DELETE CASCADE,
    due_at timestamptz NOT NULL DEFAULT now(),
    -- Since the last one that was taken.
    tries integer NOT NULL DEFAULT 0,
    problem text
);
