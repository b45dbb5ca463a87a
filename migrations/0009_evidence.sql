-- A branch's change to what a scenario plays counts once someone has accepted it.
CREATE TABLE accepted_workloads (
    project_id bigint NOT NULL REFERENCES projects,
    digest text NOT NULL,
    accepted_by text NOT NULL,
    accepted_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (project_id, digest)
);

ALTER TABLE jobs
    -- Runs of the commit's earlier jobs that count towards this one's outcome.
    ADD COLUMN earlier_runs bigint[] NOT NULL DEFAULT '{}',
    DROP CONSTRAINT jobs_purpose_check,
    ADD CONSTRAINT jobs_purpose_check CHECK (purpose IN ('check', 'compare', 'bisect', 'bridge', 'fill'));

CREATE INDEX jobs_with_workload_changes ON jobs (project_id) WHERE plan ? 'workload_changes';

-- When someone last set the state. Results that were asked for afterwards can show that it is not fixed.
ALTER TABLE regressions ADD COLUMN changed_at timestamptz NOT NULL DEFAULT now();

-- A series, and those that continue it in its host's later epochs.
CREATE VIEW later_series AS
SELECT s.id AS series_id, later.id AS later_id, after.number AS later_epoch
FROM series s JOIN epochs own ON own.id = s.epoch_id JOIN epochs after ON after.host_id = own.host_id AND after.number > own.number
JOIN series later ON (later.project_id, later.metric, later.scenario, later.preset, later.epoch_id, later.workload, later.interval_source)
    = (s.project_id, s.metric, s.scenario, s.preset, after.id, s.workload, s.interval_source);

-- Recoveries are told apart differently now.
INSERT INTO stale_series (series_id) SELECT DISTINCT series_id FROM moved_series;
