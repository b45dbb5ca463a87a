ALTER TABLE projects
    ADD COLUMN gate text NOT NULL DEFAULT 'budgets' CHECK (gate IN ('budgets', 'regressions', 'both')),
    ADD COLUMN compares_pull_requests boolean NOT NULL DEFAULT true,
    ADD COLUMN bisect_minutes integer NOT NULL DEFAULT 60,
    -- A secret: whoever has it can post.
    ADD COLUMN notify_url text,
    -- Our own address, for the links in a notice.
    ADD COLUMN dashboard_url text;
ALTER TABLE projects ADD COLUMN notifies boolean NOT NULL GENERATED ALWAYS AS (notify_url IS NOT NULL) STORED;

-- Each row says that a series must be searched for changes again. Writers only add rows, so that they never wait.
CREATE TABLE stale_series (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    series_id bigint NOT NULL REFERENCES series
);
INSERT INTO stale_series (series_id) SELECT id FROM series;

-- What the last search found.
CREATE TABLE histories (
    series_id bigint PRIMARY KEY REFERENCES series,
    stretches jsonb NOT NULL
);

CREATE TABLE mutes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    -- Null matches all.
    scenario text,
    preset text,
    host text,
    metric text,
    muted_by text NOT NULL
);
CREATE UNIQUE INDEX mutes_once
    ON mutes (project_id, coalesce(scenario, ''), coalesce(preset, ''), coalesce(host, ''), coalesce(metric, ''));

CREATE VIEW muted_series AS
SELECT s.id FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id
JOIN mutes m ON m.project_id = s.project_id AND coalesce(m.scenario = s.scenario, true) AND coalesce(m.preset = s.preset, true)
    AND coalesce(m.host = h.name, true) AND coalesce(m.metric = s.metric, true);

CREATE TABLE regressions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    state text NOT NULL DEFAULT 'new' CHECK (state IN ('new', 'acknowledged', 'expected', 'fixed', 'false_alarm')),
    note text NOT NULL DEFAULT '',
    -- Null while the state is pacegate's own doing.
    changed_by text,
    -- What its series last showed.
    standing text NOT NULL DEFAULT 'open' CHECK (standing IN ('open', 'recovered', 'gone')),
    -- The commit that it was announced on, which happens once.
    announced_sha text,
    -- Null unless the webhook is still to take its notice.
    notice_due_at timestamptz,
    notice_tries integer NOT NULL DEFAULT 0,
    notice_problem text,
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX regressions_by_project ON regressions (project_id, id);

CREATE TABLE moved_series (
    regression_id bigint NOT NULL REFERENCES regressions,
    series_id bigint NOT NULL REFERENCES series,
    before double precision NOT NULL,
    after double precision NOT NULL,
    -- The lowest is the one that tells most.
    rank double precision NOT NULL,
    good_sha text NOT NULL,
    bad_sha text NOT NULL,
    -- The widest range that the change could lie in.
    surely_good_sha text NOT NULL,
    surely_bad_sha text NOT NULL,
    has_new_tools boolean NOT NULL,
    recovered_sha text,
    is_gone boolean NOT NULL,
    PRIMARY KEY (regression_id, series_id)
);
CREATE INDEX moved_series_by_series ON moved_series (series_id);

CREATE TABLE bisections (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    regression_id bigint REFERENCES regressions,
    requested_by text NOT NULL,
    scenario text NOT NULL,
    preset text NOT NULL,
    target text NOT NULL,
    -- Null until its first job has a host.
    host_id bigint REFERENCES hosts,
    metric text,
    config_sha text,
    -- The good commit, and then the first-parent line up to the bad one.
    commits text[] NOT NULL,
    minutes integer NOT NULL,
    -- Put off after a step could not be submitted.
    due_at timestamptz NOT NULL DEFAULT now(),
    outcome text CHECK (outcome IN ('culprit', 'range', 'not_reproduced', 'error', 'cancelled')),
    message text,
    culprit jsonb,
    range text[],
    created_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX bisections_open ON bisections (id) WHERE outcome IS NULL;
CREATE INDEX bisections_by_regression ON bisections (regression_id);

ALTER TABLE jobs
    ADD COLUMN purpose text NOT NULL DEFAULT 'check' CHECK (purpose IN ('check', 'compare', 'bisect', 'bridge')),
    ADD COLUMN bisection_id bigint REFERENCES bisections,
    ADD COLUMN step jsonb;
CREATE INDEX jobs_by_bisection ON jobs (bisection_id, id) WHERE bisection_id IS NOT NULL;

-- Made from a finished job's captures. A row that is missing, or of another version, is made again when asked for.
CREATE TABLE comparisons (
    job_id bigint PRIMARY KEY REFERENCES jobs,
    version integer NOT NULL,
    comparison jsonb NOT NULL
);
