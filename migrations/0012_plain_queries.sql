-- A run is judged once. Trying a budget on it stores nothing.
DROP VIEW uploads, latest_verdicts;
ALTER TABLE verdicts DROP COLUMN id, ADD PRIMARY KEY (run_id);

-- A job is a comparison if it has a baseline, and a qualification never was a job. Host affinity is a rule of the service.
DROP FUNCTION preferred_host;
ALTER TABLE jobs DROP COLUMN kind, ALTER COLUMN project_id SET NOT NULL, ALTER COLUMN sha SET NOT NULL;

-- The ids for a page of one project's jobs come from this index alone, as long as most rows have been vacuumed.
DROP INDEX jobs_by_project;
CREATE INDEX jobs_by_project ON jobs (project_id, id) INCLUDE (outcome);
ALTER TABLE jobs SET (autovacuum_vacuum_scale_factor = 0.05);

CREATE INDEX jobs_judged ON jobs (project_id, finished_at) WHERE outcome IN ('pass', 'fail');

DROP INDEX jobs_of_checks;
CREATE INDEX jobs_of_checks ON jobs (project_id, target_id, part) WHERE purpose = 'check' AND outcome <> 'cancelled';

-- The jobs that say something of the default branch.
CREATE VIEW branch_checks AS
SELECT j.id, project_id, target_id, part, position FROM jobs j JOIN commits USING (project_id, sha)
WHERE purpose = 'check' AND outcome <> 'cancelled' AND position IS NOT NULL;

-- A block's highest point gets a column for each of its value, run and position.
ALTER TABLE blocks ADD COLUMN run_id bigint, ADD COLUMN position integer;
ALTER TABLE blocks
    ALTER COLUMN run_id TYPE bigint USING highest[2], ALTER COLUMN run_id SET NOT NULL,
    ALTER COLUMN position TYPE integer USING highest[3], ALTER COLUMN position SET NOT NULL,
    ALTER COLUMN highest TYPE double precision USING highest[1];
ALTER TABLE blocks RENAME COLUMN highest TO value;

-- Of equally high points it keeps the newest run's. Adding a point again changes nothing.
CREATE OR REPLACE FUNCTION add_to_blocks(series bigint, first integer, last integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO blocks AS kept (series_id, number, measured, value, run_id, position)
    SELECT DISTINCT ON (position / 8) series, position / 8, bit_or(1 << position % 8) OVER (PARTITION BY position / 8), value, run_id, position
    FROM points WHERE series_id = series AND position BETWEEN first AND last ORDER BY position / 8, value DESC, run_id DESC
    ON CONFLICT (series_id, number) DO UPDATE SET measured = kept.measured | excluded.measured, (value, run_id, position) = (
        VALUES (kept.value, kept.run_id, kept.position), (excluded.value, excluded.run_id, excluded.position) ORDER BY 1 DESC, 2 DESC LIMIT 1
    );
END $$;
