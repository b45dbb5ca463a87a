ALTER TABLE tokens DROP CONSTRAINT tokens_kind_check,
    ADD CONSTRAINT tokens_kind_check CHECK (kind IN ('api', 'login', 'session', 'enrolment'));

-- The driver no longer starts with the OpenGL version, and that must not open an epoch.
UPDATE epochs SET fingerprint = jsonb_set(fingerprint, '{driver,value}', to_jsonb(
    regexp_replace(fingerprint #>> '{driver,value}', '^\S+ (\(Compatibility Profile\) )?', '')
)) WHERE fingerprint #>> '{driver,value}' IS NOT NULL;

ALTER TABLE hosts
    DROP COLUMN qualified,
    -- As last probed. The epoch's also remembers facts that are unknown at the moment.
    ADD COLUMN fingerprint jsonb NOT NULL DEFAULT '{}',
    ADD COLUMN probed_at timestamptz NOT NULL DEFAULT now(),
    ADD COLUMN rules jsonb,
    ADD COLUMN missing_tools text[] NOT NULL DEFAULT '{}',
    ADD COLUMN offline boolean NOT NULL DEFAULT false,
    -- Who took it out of service, and why.
    ADD COLUMN drained text,
    -- Why it has to qualify again.
    ADD COLUMN recheck text DEFAULT 'it has not been calibrated yet',
    ADD COLUMN recheck_at timestamptz NOT NULL DEFAULT now(),
    ADD COLUMN calibration_failures text[] NOT NULL DEFAULT '{}',
    ADD COLUMN calibrated_until timestamptz;
ALTER TABLE hosts
    ADD COLUMN health text NOT NULL GENERATED ALWAYS AS (CASE
        WHEN drained IS NOT NULL THEN 'maintenance'
        WHEN offline THEN 'offline'
        WHEN cardinality(failures) + cardinality(calibration_failures) > 0 THEN 'unqualified'
        WHEN recheck IS NOT NULL THEN 'unknown'
        ELSE 'qualified'
    END) STORED,
    -- A host that breaks a rule is probed once more, and calibrates only when it keeps them all.
    ADD COLUMN must_qualify boolean NOT NULL GENERATED ALWAYS AS (
        recheck IS NOT NULL AND (cardinality(failures) = 0 OR recheck_at > probed_at)
    ) STORED;
UPDATE hosts h SET fingerprint = e.fingerprint
FROM (SELECT DISTINCT ON (host_id) host_id, fingerprint FROM epochs ORDER BY host_id, number DESC) e WHERE e.host_id = h.id;

CREATE TABLE calibrations (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    host_id bigint NOT NULL REFERENCES hosts,
    epoch integer NOT NULL,
    -- Null if the workload could not run.
    figures jsonb,
    failures text[] NOT NULL,
    at timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (host_id, epoch) REFERENCES epochs (host_id, number)
);
CREATE INDEX calibrations_by_host ON calibrations (host_id, id);

-- A host's health just after the event.
ALTER TABLE events ADD COLUMN health text;

ALTER TABLE leases
    ADD COLUMN activity text NOT NULL DEFAULT 'building',
    -- Why it ended as it did.
    ADD COLUMN reason text;
CREATE INDEX leases_by_end ON leases (host_id, ended_at);

-- The host that has measured most of the default branch's latest commits for this target.
ALTER TABLE targets ADD COLUMN home_host_id bigint REFERENCES hosts;

ALTER TABLE jobs
    ADD COLUMN needs jsonb,
    ADD COLUMN queued_at timestamptz NOT NULL DEFAULT now(),
    -- Set when a disturbed host hands the job on.
    ADD COLUMN preferred_host_id bigint REFERENCES hosts;
UPDATE jobs SET needs = jsonb_build_object('labels', labels), queued_at = created_at;
ALTER TABLE jobs ALTER COLUMN needs SET NOT NULL;
CREATE INDEX jobs_by_target ON jobs (target_id, id);

-- Queued jobs that other hosts leave to one host for a while. Only the default branch feeds series.
CREATE VIEW job_preferences AS
SELECT j.id AS job_id, h.id AS host_id, h.name AS host, extract(epoch FROM now() - j.queued_at)::float8 AS queued_seconds
FROM jobs j JOIN commits c USING (project_id, sha) JOIN targets t ON t.id = j.target_id
JOIN hosts h ON h.id = coalesce(j.preferred_host_id, CASE WHEN c.position IS NOT NULL THEN t.home_host_id END)
WHERE j.state = 'queued' AND h.health IN ('qualified', 'unknown') AND j.labels <@ h.labels
  AND NOT coalesce(j.needs -> 'tools' ?| h.missing_tools, false);

ALTER TABLE runs
    -- A crash fills its place in the matrix even if the run was spoiled.
    ADD COLUMN crashed boolean NOT NULL DEFAULT false,
    ADD COLUMN tools jsonb NOT NULL DEFAULT '{}';
CREATE INDEX runs_by_epoch ON runs (epoch_id, started_at);

-- What disturbed each run, for counting. The details are in the run's record.
CREATE TABLE disturbances (
    run_id bigint NOT NULL REFERENCES runs,
    cause text NOT NULL,
    -- Empty where none was named.
    program text NOT NULL,
    PRIMARY KEY (run_id, cause, program)
);
