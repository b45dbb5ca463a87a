CREATE TABLE github_app (
    is_the_only boolean PRIMARY KEY DEFAULT true CHECK (is_the_only),
    site text NOT NULL,
    app_id bigint NOT NULL,
    slug text NOT NULL,
    private_key text NOT NULL,
    webhook_secret text,
    client_id text,
    client_secret text,
    dashboard_url text NOT NULL,
    -- GitHub's list of deliveries has been read up to here.
    polled_until timestamptz NOT NULL DEFAULT now(),
    polled_at timestamptz,
    poll_problem text
);

ALTER TABLE projects
    -- Set once the App has seen the repository. A name can pass to another repository; an id cannot.
    ADD COLUMN github_id bigint,
    ADD COLUMN report_only boolean NOT NULL DEFAULT false,
    ADD COLUMN submodules text[] NOT NULL DEFAULT '{}';
CREATE UNIQUE INDEX projects_by_github_id ON projects (github_id) WHERE github_id IS NOT NULL;

-- Null for a token that reads the whole lab.
ALTER TABLE tokens ADD COLUMN projects text[];

ALTER TABLE deliveries DROP CONSTRAINT deliveries_state_check,
    ADD CONSTRAINT deliveries_state_check
        CHECK (state IN ('pending', 'accepted', 'noted', 'ignored', 'rejected', 'refused')),
    ADD COLUMN action text,
    -- Deliveries about one repository are handled in turn.
    ADD COLUMN repository text NOT NULL DEFAULT '',
    -- When GitHub sent it, for one that was found in GitHub's list.
    ADD COLUMN missed_at timestamptz;

CREATE TABLE workflow_runs (
    project_id bigint NOT NULL REFERENCES projects,
    id bigint NOT NULL,
    -- The latest attempt that we have heard of, and whether that one was cancelled.
    attempt integer NOT NULL,
    cancelled boolean NOT NULL,
    workflow text NOT NULL,
    branch text NOT NULL,
    sha text NOT NULL,
    actor text NOT NULL,
    title text NOT NULL,
    created_at timestamptz NOT NULL,
    dispatch_id bigint UNIQUE REFERENCES deliveries,
    PRIMARY KEY (project_id, id)
);
CREATE INDEX workflow_runs_unpaired ON workflow_runs (project_id, created_at) WHERE dispatch_id IS NULL;

ALTER TABLE requests
    ADD COLUMN workflow_run_id bigint,
    ADD COLUMN workflow_run_attempt integer,
    ADD COLUMN pull_request integer;
CREATE INDEX requests_by_workflow_run ON requests (workflow_run_id) WHERE workflow_run_id IS NOT NULL;
CREATE INDEX requests_by_pull_request ON requests (project_id, pull_request) WHERE pull_request IS NOT NULL;

-- A job is cancelled when the last of its requests withdraws.
ALTER TABLE request_jobs ADD COLUMN withdrawn boolean NOT NULL DEFAULT false;
ALTER TABLE jobs ADD COLUMN from_fork boolean NOT NULL DEFAULT false;
ALTER TABLE leases ADD COLUMN checked_out boolean NOT NULL DEFAULT false;

CREATE TABLE triggers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    trigger jsonb NOT NULL,
    -- For a schedule: when it is due, and the commit that it last asked for.
    next_at timestamptz,
    last_sha text
);
CREATE UNIQUE INDEX triggers_once ON triggers (project_id, md5(trigger::text));

CREATE TABLE waivers (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    waiver jsonb NOT NULL,
    granted_by text NOT NULL
);

CREATE TABLE pull_requests (
    project_id bigint NOT NULL REFERENCES projects,
    number integer NOT NULL,
    sha text NOT NULL,
    -- GitHub's, to tell a late delivery from news.
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (project_id, number)
);
CREATE INDEX pull_requests_by_commit ON pull_requests (project_id, sha);

-- Why a commit that was asked for has no job, for its check run to say.
CREATE TABLE holds (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    sha text NOT NULL,
    hold jsonb NOT NULL,
    delivery_id bigint NOT NULL REFERENCES deliveries,
    approved_by text
);
CREATE INDEX holds_by_commit ON holds (project_id, sha);

-- Each row says that what GitHub shows of a commit may be out of date. Writers only add rows, so that
-- they never wait for the sender.
CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    sha text NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    tries integer NOT NULL DEFAULT 0,
    problem text,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- The latest check run of each name on a commit, and the comment on a pull request. A row is written
-- before GitHub is asked, so that a creation whose answer was lost can be looked up by its tag.
CREATE TABLE posts (
    tag text PRIMARY KEY DEFAULT gen_random_uuid(),
    project_id bigint NOT NULL REFERENCES projects,
    -- A commit's id, or a pull request's number.
    place text NOT NULL,
    name text NOT NULL,
    github_id bigint,
    conclusion text,
    -- Of what GitHub is known to show.
    digest text,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (project_id, place, name)
);
