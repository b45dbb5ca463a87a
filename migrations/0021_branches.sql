-- A commit's position is its depth along first parents, so it is the same on every branch that has the commit. A branch's
-- line is therefore the default branch's up to a fork, and then its own commits. Wherever a `branch_id` is null, it means
-- the default branch, whose line is all of that and no more.
ALTER TABLE projects
    -- Patterns for the branches that have a gate of their own.
    ADD COLUMN track text[] NOT NULL DEFAULT '{}',
    -- How many match, beyond the limit.
    ADD COLUMN branches_left_out integer NOT NULL DEFAULT 0;

-- A row stays when its branch is deleted or no longer matches.
CREATE TABLE branches (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    name text NOT NULL,
    is_tracked boolean NOT NULL,
    tip text NOT NULL,
    -- The last position that it shares with the default branch, or -1.
    fork integer NOT NULL,
    -- As the project has them for the default branch.
    current_targets text[],
    metrics jsonb,
    UNIQUE (project_id, name)
);

-- A branch's line after its fork.
CREATE TABLE branch_commits (
    branch_id bigint NOT NULL REFERENCES branches ON DELETE CASCADE,
    project_id bigint NOT NULL,
    sha text NOT NULL,
    position integer NOT NULL,
    PRIMARY KEY (branch_id, sha),
    UNIQUE (branch_id, position),
    FOREIGN KEY (project_id, sha) REFERENCES commits ON DELETE CASCADE
);
CREATE INDEX branch_commits_by_commit ON branch_commits (project_id, sha);

-- The branch whose gate judges it.
ALTER TABLE jobs ADD COLUMN branch_id bigint REFERENCES branches;
CREATE INDEX jobs_by_branch ON jobs (branch_id, id) WHERE branch_id IS NOT NULL;
ALTER TABLE bisections ADD COLUMN branch_id bigint REFERENCES branches;

-- Branches share their series, and each has its own changes in them.
ALTER TABLE regressions ADD COLUMN branch_id bigint REFERENCES branches;
ALTER TABLE stale_series ADD COLUMN branch_id bigint REFERENCES branches ON DELETE CASCADE;
ALTER TABLE histories ADD COLUMN branch_id bigint REFERENCES branches ON DELETE CASCADE, DROP CONSTRAINT histories_pkey;
CREATE UNIQUE INDEX histories_once ON histories (series_id, coalesce(branch_id, 0));

-- The tracked branches on which a series has been searched.
CREATE VIEW branch_series AS
SELECT series_id, branch_id FROM histories JOIN branches b ON b.id = branch_id WHERE is_tracked;

-- The last position of the default branch that is on a branch's line.
CREATE FUNCTION fork_of(branch bigint) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT coalesce((SELECT fork FROM branches WHERE id = branch), 2147483647)
$$;

CREATE FUNCTION position_on_branch(branch bigint, commit_sha text, on_default integer) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN on_default IS NULL THEN (SELECT position FROM branch_commits WHERE (branch_id, sha) = (branch, commit_sha))
                WHEN on_default <= (SELECT fork FROM branches WHERE id = branch) THEN on_default END
$$;

-- Null if the commit is not on that line. Postgres inlines this, so the default branch pays for no call.
CREATE FUNCTION position_on(branch bigint, c commits) RETURNS integer LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN branch IS NULL THEN c.position ELSE position_on_branch(branch, c.sha, c.position) END
$$;

-- The branch does not define the series' metric so, or no longer does.
CREATE FUNCTION is_retired_on(branch bigint, series_id bigint) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN branch IS NULL THEN EXISTS (SELECT FROM retired_series WHERE id = series_id) ELSE EXISTS (
        SELECT FROM series s, branches b WHERE (s.id, b.id) = (series_id, branch)
          AND s.definition IS NOT NULL AND b.metrics IS NOT NULL AND s.measure <> measure_of(b.metrics -> whole_metric(s.metric))
    ) END
$$;

-- What a branch's series have besides the default branch's points up to its fork: those of its own commits, and those
-- that its gate judged on shared ones.
CREATE VIEW branch_points AS
SELECT own.branch_id, p.series_id, p.run_id, p.value, p.is_computed, own.position
FROM branch_commits own JOIN runs r USING (project_id, sha) JOIN points p ON p.run_id = r.id
UNION ALL SELECT b.id, p.series_id, p.run_id, p.value, p.is_computed, c.position
FROM branches b JOIN jobs j ON j.branch_id = b.id JOIN commits c ON (c.project_id, c.sha) = (j.project_id, j.sha) AND c.position <= b.fork
JOIN runs r ON r.job_id = j.id JOIN points p ON p.run_id = r.id;

-- What another branch's gate judged says nothing of the default branch, even on one of its commits.
CREATE OR REPLACE VIEW branch_checks AS
SELECT j.id, project_id, target_id, part, position FROM jobs j JOIN commits USING (project_id, sha)
WHERE purpose = 'check' AND outcome <> 'cancelled' AND position IS NOT NULL AND branch_id IS NULL;

CREATE OR REPLACE FUNCTION place_point() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.position = (
        SELECT c.position FROM runs r JOIN commits c USING (project_id, sha)
        WHERE r.id = NEW.run_id AND (SELECT branch_id FROM jobs WHERE id = r.job_id) IS NULL
    );
    RETURN NEW;
END $$;

CREATE OR REPLACE FUNCTION move_points() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE points SET position = NEW.position WHERE run_id = ANY (ARRAY(
        SELECT id FROM runs r WHERE project_id = NEW.project_id AND sha = NEW.sha AND (SELECT branch_id FROM jobs WHERE id = r.job_id) IS NULL
    ));
    RETURN NULL;
END $$;
