ALTER TABLE projects ADD COLUMN max_jobs integer NOT NULL DEFAULT 5000;

-- A line is the queued jobs of one project and priority.
DROP INDEX jobs_open;
CREATE INDEX jobs_open ON jobs (project_id, priority, id) WHERE state <> 'finished';

-- When a host last took a job of a line.
CREATE TABLE line_starts (
    project_id bigint NOT NULL REFERENCES projects,
    priority integer NOT NULL,
    started_at timestamptz NOT NULL,
    PRIMARY KEY (project_id, priority)
);

-- The first job of each line, and how long the line has stood still. It skips through the index from each to the next.
CREATE VIEW lines AS
WITH RECURSIVE firsts AS (
    (SELECT project_id, priority, id, queued_at FROM jobs WHERE state = 'queued' ORDER BY project_id, priority, id LIMIT 1)
    UNION ALL SELECT next.* FROM firsts last, LATERAL (
        SELECT project_id, priority, id, queued_at FROM jobs
        WHERE state = 'queued' AND (project_id, priority) > (last.project_id, last.priority) ORDER BY project_id, priority, id LIMIT 1
    ) next
)
SELECT project_id, priority, id AS job_id, extract(epoch FROM now() - greatest(queued_at, started_at))::float8 AS still_seconds
FROM firsts LEFT JOIN line_starts USING (project_id, priority);

-- The server's keys, each encrypted with a key that is derived from the webhook secret.
CREATE TABLE spare_keys (
    fingerprint text PRIMARY KEY,
    salt text NOT NULL,
    encrypted text NOT NULL
);

-- A deleted host's row stays, without its name, since runs rest on it.
ALTER TABLE hosts ADD COLUMN is_deleted boolean NOT NULL DEFAULT false;

DROP TRIGGER verdicts_are_append_only ON verdicts;
CREATE TRIGGER verdicts_are_append_only BEFORE UPDATE ON verdicts FOR EACH ROW EXECUTE FUNCTION refuse_change();
CREATE TRIGGER verdicts_go_only_with_their_runs BEFORE DELETE ON verdicts FOR EACH ROW
    WHEN (current_setting('pacegate.deleting', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION refuse_change();

-- Or deleting each run and commit would read all that could refer to it.
DROP INDEX artifacts_uploaded;
CREATE INDEX artifacts_by_run ON artifacts (run_id);
CREATE INDEX jobs_by_baseline ON jobs (project_id, base_sha) WHERE base_sha IS NOT NULL;
