-- A row for each project whose remote is asked for its branches.
CREATE TABLE polls (
    project_id bigint PRIMARY KEY REFERENCES projects ON DELETE CASCADE,
    -- Each branch's commit as it was last seen, and the remote that it was seen on. Null before the first answer.
    tips jsonb,
    repo text,
    -- Counts the changes of `tips`, so that a listing which was overtaken is dropped.
    version bigint NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT now(),
    polled_at timestamptz,
    problem text
);

CREATE TABLE gitlab_projects (
    project_id bigint PRIMARY KEY REFERENCES projects ON DELETE CASCADE,
    site text NOT NULL,
    path text NOT NULL,
    -- GitLab's ids of the project, and of the user whose token we have.
    gitlab_id bigint NOT NULL,
    user_id bigint NOT NULL,
    token text NOT NULL,
    webhook_secret text NOT NULL,
    dashboard_url text NOT NULL,
    allows_software boolean NOT NULL,
    UNIQUE (gitlab_id, site)
);

-- Set if the project is known on arrival. It has no constraint, since deleting a project must not wait for a delivery.
ALTER TABLE deliveries ADD COLUMN project_id bigint;

-- Of GitLab's merge requests, whose pipelines show the statuses of the target's gate. A fork's source is left null.
ALTER TABLE pull_requests ADD COLUMN source_branch text, ADD COLUMN target_branch text;
