-- pacegate lends a token to a workflow run or a GitHub sign-in. Nobody lists those, and they are deleted once expired.
ALTER TABLE tokens ADD COLUMN is_lent boolean NOT NULL DEFAULT false;
UPDATE tokens SET is_lent = true WHERE projects IS NOT NULL;

-- A row is written before the request is acted on, so a request whose answer was lost has no status.
CREATE TABLE audit_log (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now(),
    actor text NOT NULL,
    -- No foreign key: the entry outlives a lent token.
    token_id bigint,
    address text NOT NULL,
    action text NOT NULL,
    status integer,
    detail text
);
CREATE INDEX audit_log_by_actor ON audit_log (actor, id);

-- `pruned_at` is when retention dealt with it. An uploaded run has no job, so runs have the column too.
ALTER TABLE jobs ADD COLUMN pruned_at timestamptz;
ALTER TABLE runs ADD COLUMN pruned_at timestamptz, ADD COLUMN pinned_by text;
CREATE INDEX jobs_unpruned ON jobs (finished_at) WHERE pruned_at IS NULL;
CREATE INDEX uploads_unpruned ON runs (started_at) WHERE pruned_at IS NULL AND purpose = 'upload';
CREATE INDEX runs_pinned ON runs (id) WHERE pinned_by IS NOT NULL;
CREATE INDEX deliveries_unpruned ON deliveries (received_at) WHERE length(body) > 0;
CREATE INDEX artifacts_by_content ON artifacts (sha256);

-- The last count of each project's files, which takes too long for a page in a large lab.
CREATE TABLE storage_counts (
    is_the_only boolean PRIMARY KEY DEFAULT true CHECK (is_the_only),
    projects jsonb NOT NULL,
    counted_at timestamptz NOT NULL DEFAULT now()
);

-- Each row is a trouble of the lab, until the operator has been told that it is over.
CREATE TABLE alerts (
    subject text PRIMARY KEY,
    message text NOT NULL,
    is_told boolean NOT NULL DEFAULT false,
    is_over boolean NOT NULL DEFAULT false,
    -- Null while there is nothing to tell.
    due_at timestamptz,
    tries integer NOT NULL DEFAULT 0
);
