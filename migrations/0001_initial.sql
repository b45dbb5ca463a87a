CREATE TABLE tokens (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    role text NOT NULL CHECK (role IN ('viewer', 'submitter', 'agent', 'admin')),
    -- A login code works once and becomes a session. Both die with the API token they came from.
    kind text NOT NULL CHECK (kind IN ('api', 'login', 'session')),
    parent_id bigint REFERENCES tokens,
    secret_sha256 bytea NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    revoked_at timestamptz
);

CREATE TABLE projects (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    repo text NOT NULL,
    default_branch text NOT NULL,
    github text,
    workflows text[] NOT NULL,
    -- The targets that the default branch named when it was last read; null while it has no configuration.
    current_targets text[],
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE UNIQUE INDEX projects_by_github ON projects (lower(github));

CREATE TABLE commits (
    project_id bigint NOT NULL REFERENCES projects,
    sha text NOT NULL,
    parents text[] NOT NULL,
    subject text NOT NULL,
    author text NOT NULL,
    committed_at timestamptz NOT NULL,
    -- The place on the default branch's first-parent line; null for every other commit.
    position integer,
    PRIMARY KEY (project_id, sha),
    UNIQUE (project_id, position)
);

CREATE TABLE targets (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    name text NOT NULL,
    UNIQUE (project_id, name)
);

CREATE TABLE hosts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE,
    token_id bigint NOT NULL REFERENCES tokens,
    agent_key text NOT NULL,
    agent_version text NOT NULL,
    labels text[] NOT NULL,
    profile text NOT NULL,
    qualified boolean NOT NULL,
    failures text[] NOT NULL,
    last_seen_at timestamptz NOT NULL DEFAULT now()
);

-- A host's current epoch is its highest.
CREATE TABLE epochs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    host_id bigint NOT NULL REFERENCES hosts,
    number integer NOT NULL,
    profile text NOT NULL,
    fingerprint jsonb NOT NULL,
    changes text[] NOT NULL,
    started_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (host_id, number)
);

CREATE TABLE deliveries (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    guid text NOT NULL,
    event text NOT NULL,
    body bytea NOT NULL,
    state text NOT NULL CHECK (state IN ('pending', 'accepted', 'ignored', 'rejected', 'refused')),
    message text,
    tries integer NOT NULL DEFAULT 0,
    next_try_at timestamptz NOT NULL DEFAULT now(),
    received_at timestamptz NOT NULL DEFAULT now()
);
-- An unsigned call must not be able to use up the id of a real delivery.
CREATE UNIQUE INDEX deliveries_once ON deliveries (guid) WHERE state <> 'refused';
CREATE INDEX deliveries_by_state ON deliveries (state, id);

CREATE TABLE requests (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    source text NOT NULL,
    delivery_id bigint REFERENCES deliveries,
    requested_by text NOT NULL,
    git_ref text NOT NULL,
    sha text NOT NULL,
    sha_origin text NOT NULL,
    -- The default branch's tip at submission, whose file set the gate.
    policy_sha text NOT NULL,
    selection jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    FOREIGN KEY (project_id, sha) REFERENCES commits
);
CREATE INDEX requests_by_delivery ON requests (delivery_id);

CREATE TABLE jobs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind text NOT NULL CHECK (kind IN ('measure', 'compare', 'qualify')),
    project_id bigint REFERENCES projects,
    -- Null, like the plan, when the configuration could not be read.
    target_id bigint REFERENCES targets,
    sha text,
    base_sha text,
    config_sha text,
    -- Set when only this host will do.
    host_id bigint REFERENCES hosts,
    labels text[] NOT NULL,
    priority integer NOT NULL,
    plan jsonb,
    -- Null for the full check. Partial jobs that ran the same scenarios and presets have the same text.
    part text,
    planned_runs integer NOT NULL,
    playing_seconds double precision NOT NULL,
    state text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'running', 'finished')),
    cancelled_by text,
    outcome text CHECK (outcome IN ('pass', 'fail', 'inconclusive', 'error', 'cancelled')),
    message text,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- When it was first seen that no host could take it.
    blocked_since timestamptz,
    finished_at timestamptz,
    CHECK ((state = 'finished') = (outcome IS NOT NULL)),
    CHECK (CASE kind WHEN 'qualify' THEN host_id IS NOT NULL ELSE project_id IS NOT NULL AND sha IS NOT NULL END),
    CHECK ((kind = 'compare') = (base_sha IS NOT NULL)),
    FOREIGN KEY (project_id, sha) REFERENCES commits,
    FOREIGN KEY (project_id, base_sha) REFERENCES commits
);
CREATE INDEX jobs_open ON jobs (priority DESC, id) WHERE state <> 'finished';
CREATE INDEX jobs_by_commit ON jobs (project_id, sha);
CREATE INDEX jobs_by_project ON jobs (project_id, id);

CREATE TABLE request_jobs (
    job_id bigint NOT NULL REFERENCES jobs,
    request_id bigint NOT NULL REFERENCES requests,
    PRIMARY KEY (job_id, request_id)
);
CREATE INDEX request_jobs_by_request ON request_jobs (request_id);

CREATE TABLE leases (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint NOT NULL REFERENCES jobs,
    fence integer NOT NULL,
    host_id bigint NOT NULL REFERENCES hosts,
    epoch_id bigint NOT NULL REFERENCES epochs,
    phase text NOT NULL DEFAULT 'Starting',
    log_tail text NOT NULL DEFAULT '',
    started_at timestamptz NOT NULL DEFAULT now(),
    heartbeat_at timestamptz NOT NULL DEFAULT now(),
    deadline_at timestamptz NOT NULL,
    ending text,
    ended_at timestamptz,
    UNIQUE (job_id, fence),
    CHECK ((ending IS NULL) = (ended_at IS NULL))
);
CREATE UNIQUE INDEX one_job_per_host ON leases (host_id) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX one_host_per_job ON leases (job_id) WHERE ended_at IS NULL;
CREATE INDEX leases_by_host ON leases (host_id, job_id);

-- An uploaded run has no job, lease or epoch.
CREATE TABLE runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint REFERENCES projects,
    sha text,
    purpose text NOT NULL CHECK (purpose IN ('measure', 'pull_request', 'compare', 'bisect', 'upload')),
    job_id bigint REFERENCES jobs,
    lease_id bigint REFERENCES leases,
    epoch_id bigint REFERENCES epochs,
    scenario text NOT NULL,
    preset text NOT NULL,
    repeat integer NOT NULL,
    superseded boolean NOT NULL,
    record jsonb NOT NULL,
    envelope jsonb NOT NULL,
    started_at timestamptz NOT NULL,
    -- A run that is sent twice is stored once.
    UNIQUE (lease_id, scenario, preset, repeat, started_at),
    FOREIGN KEY (project_id, sha) REFERENCES commits
);
CREATE INDEX runs_by_job ON runs (job_id);
CREATE INDEX runs_by_commit ON runs (project_id, sha);

CREATE TABLE verdicts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run_id bigint NOT NULL REFERENCES runs,
    outcome text NOT NULL CHECK (outcome IN ('spoiled', 'invalid', 'fail', 'pass')),
    headline text NOT NULL,
    budget jsonb NOT NULL,
    engine_version integer NOT NULL,
    verdict jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX verdicts_by_run ON verdicts (run_id, id);

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% are append-only', TG_TABLE_NAME;
END $$;
CREATE TRIGGER verdicts_are_append_only BEFORE UPDATE OR DELETE ON verdicts
    FOR EACH ROW EXECUTE FUNCTION refuse_change();

CREATE VIEW latest_verdicts AS
SELECT * FROM verdicts v WHERE NOT EXISTS (SELECT FROM verdicts newer WHERE newer.run_id = v.run_id AND newer.id > v.id);

CREATE TABLE series (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    metric text NOT NULL,
    scenario text NOT NULL,
    preset text NOT NULL,
    epoch_id bigint NOT NULL REFERENCES epochs,
    workload text NOT NULL,
    interval_source text NOT NULL,
    UNIQUE (project_id, metric, scenario, preset, epoch_id, workload, interval_source)
);

CREATE TABLE points (
    run_id bigint NOT NULL REFERENCES runs,
    series_id bigint NOT NULL REFERENCES series,
    value double precision NOT NULL,
    PRIMARY KEY (run_id, series_id)
);
CREATE INDEX points_by_series ON points (series_id);

CREATE TABLE blobs (
    sha256 text PRIMARY KEY,
    size bigint NOT NULL
);

-- Each chunk is a zstd frame of its own.
CREATE TABLE blob_chunks (
    sha256 text NOT NULL REFERENCES blobs ON DELETE CASCADE,
    number integer NOT NULL,
    data bytea NOT NULL,
    PRIMARY KEY (sha256, number)
);
ALTER TABLE blob_chunks ALTER COLUMN data SET STORAGE EXTERNAL;

CREATE TABLE artifacts (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint REFERENCES jobs,
    lease_id bigint REFERENCES leases,
    run_id bigint REFERENCES runs,
    path text NOT NULL,
    sha256 text NOT NULL REFERENCES blobs,
    UNIQUE (lease_id, path)
);
CREATE INDEX artifacts_by_job ON artifacts (job_id);

CREATE TABLE events (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job_id bigint REFERENCES jobs,
    host_id bigint REFERENCES hosts,
    message text NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX events_by_job ON events (job_id, id);
CREATE INDEX events_by_host ON events (host_id, id) WHERE host_id IS NOT NULL;
