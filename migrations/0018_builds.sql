-- It builds, and never measures.
ALTER TABLE hosts ADD COLUMN is_builder boolean NOT NULL DEFAULT false;

-- Its agent can send and fetch stored builds.
ALTER TABLE hosts ADD COLUMN moves_builds boolean NOT NULL DEFAULT false;

-- The attempt makes its job's builds, and a later one measures them.
ALTER TABLE leases ADD COLUMN is_build boolean NOT NULL DEFAULT false;

-- A row outlives its files, so that a job can still say where its build came from.
CREATE TABLE builds (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    sha text NOT NULL,
    -- Null once the store has removed or lost its files.
    listing text,
    files bigint NOT NULL,
    bytes bigint NOT NULL,
    -- The folder that it was built in, below which its debug information names the sources.
    source_root text,
    supplied_by text,
    -- For one of ours: a hash of what the job asked for, and what the host that made it brought to that.
    recipe text,
    toolchain jsonb,
    -- The attempt that made it, which has its log.
    lease_id bigint REFERENCES leases ON DELETE SET NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    -- When a builder last found that it would make the same again.
    checked_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz NOT NULL DEFAULT now(),
    CHECK ((supplied_by IS NULL) = (recipe IS NOT NULL)),
    CHECK ((recipe IS NULL) = (toolchain IS NULL))
);
CREATE INDEX builds_by_commit ON builds (project_id, sha);
CREATE INDEX builds_by_listing ON builds (project_id, listing) WHERE listing IS NOT NULL;
CREATE INDEX builds_by_recipe ON builds (project_id, recipe) WHERE listing IS NOT NULL;
CREATE INDEX builds_by_check ON builds (project_id, checked_at) WHERE recipe IS NOT NULL;
CREATE INDEX builds_by_lease ON builds (lease_id) WHERE lease_id IS NOT NULL;

-- The builds that a job measures, unless it builds on the host that measures.
CREATE TABLE job_builds (
    job_id bigint NOT NULL REFERENCES jobs ON DELETE CASCADE,
    side text NOT NULL CHECK (side IN ('commit', 'baseline')),
    -- Null if the build is supplied.
    recipe text,
    -- Null until one is made or chosen.
    build_id bigint REFERENCES builds ON DELETE CASCADE,
    PRIMARY KEY (job_id, side)
);
CREATE INDEX job_builds_by_build ON job_builds (build_id);
CREATE INDEX job_builds_by_recipe ON job_builds (recipe);
