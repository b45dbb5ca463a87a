-- The default branch's `[metric.NAME]` tables when it was last read. Null while it has no configuration.
ALTER TABLE projects ADD COLUMN metrics jsonb;

-- The part of a definition that decides its numbers. A built-in metric has no definition.
CREATE FUNCTION measure_of(definition jsonb) RETURNS jsonb LANGUAGE sql IMMUTABLE AS $$
    SELECT coalesce(definition - '{unit,better,least_change}'::text[], 'null')
$$;

-- A metric's name without its section.
CREATE FUNCTION whole_metric(metric text) RETURNS text LANGUAGE sql IMMUTABLE AS $$
    SELECT substr(metric, strpos(metric, '.') + 1)
$$;

-- Another count, job or statistic under the same name is another series.
ALTER TABLE series
    ADD COLUMN definition jsonb,
    -- A value times this is higher when it is worse.
    ADD COLUMN sign smallint NOT NULL DEFAULT 1 CHECK (sign IN (1, -1));
ALTER TABLE series
    ADD COLUMN measure jsonb NOT NULL GENERATED ALWAYS AS (measure_of(definition)) STORED,
    DROP CONSTRAINT series_project_id_metric_scenario_preset_epoch_id_workload__key;
ALTER TABLE series
    ADD CONSTRAINT series_once UNIQUE (project_id, metric, scenario, preset, epoch_id, workload, interval_source, measure);

-- It was computed from the stored capture afterwards, so its run's verdict does not have it.
ALTER TABLE points ADD COLUMN is_computed boolean NOT NULL DEFAULT false;

-- It lies far back in such points, so it is listed and not announced.
ALTER TABLE regressions ADD COLUMN is_old boolean NOT NULL DEFAULT false;

-- Those whose definition the default branch does not have, or no longer has.
CREATE VIEW retired_series AS
SELECT s.id FROM series s JOIN projects p ON p.id = s.project_id
WHERE s.definition IS NOT NULL AND p.metrics IS NOT NULL AND s.measure <> measure_of(p.metrics -> whole_metric(s.metric));

-- Muting a metric mutes it in every section too.
CREATE OR REPLACE VIEW muted_series AS
SELECT s.id FROM series s JOIN epochs e ON e.id = s.epoch_id JOIN hosts h ON h.id = e.host_id
JOIN mutes m ON m.project_id = s.project_id AND coalesce(m.scenario = s.scenario, true) AND coalesce(m.preset = s.preset, true)
    AND coalesce(m.host = h.name, true) AND coalesce(m.metric IN (s.metric, whole_metric(s.metric)), true);

CREATE OR REPLACE VIEW later_series AS
SELECT s.id AS series_id, later.id AS later_id, after.number AS later_epoch
FROM series s JOIN epochs own ON own.id = s.epoch_id JOIN epochs after ON after.host_id = own.host_id AND after.number > own.number
JOIN series later
    ON (later.project_id, later.metric, later.scenario, later.preset, later.epoch_id, later.workload, later.interval_source, later.measure)
     = (s.project_id, s.metric, s.scenario, s.preset, after.id, s.workload, s.interval_source, s.measure);

-- A block keeps its worst point, and of equally bad ones the newest run's. Adding a point again changes nothing.
CREATE OR REPLACE FUNCTION add_to_blocks(series bigint, first integer, last integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    worse constant smallint := (SELECT s.sign FROM series s WHERE s.id = add_to_blocks.series);
BEGIN
    INSERT INTO blocks AS kept (series_id, number, measured, value, run_id, position)
    SELECT DISTINCT ON (position / 8) series, position / 8, bit_or(1 << position % 8) OVER (PARTITION BY position / 8), value, run_id, position
    FROM points WHERE series_id = series AND position BETWEEN first AND last ORDER BY position / 8, value * worse DESC, run_id DESC
    ON CONFLICT (series_id, number) DO UPDATE SET measured = kept.measured | excluded.measured, (value, run_id, position) = (
        SELECT * FROM (VALUES (kept.value, kept.run_id, kept.position), (excluded.value, excluded.run_id, excluded.position)) rivals
        ORDER BY column1 * worse DESC, column2 DESC LIMIT 1
    );
END $$;

-- More metrics take room, and a measured run's chart takes far less of it packed. Other runs keep `envelope`.
ALTER TABLE runs ADD COLUMN packed_envelope bytea, ALTER COLUMN envelope DROP NOT NULL;

-- A range of a project's runs whose captures are to be read again, newest first, for the metrics that they lack.
CREATE TABLE catch_ups (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    oldest_run_id bigint NOT NULL,
    -- It moves down as runs are done.
    newest_run_id bigint NOT NULL,
    -- The series of these metrics are searched for changes only once it has ended.
    metrics text[] NOT NULL,
    -- A server that is at work on it puts this off.
    due_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX catch_ups_by_time ON catch_ups (due_at);
CREATE INDEX catch_ups_of_metrics ON catch_ups (project_id) WHERE metrics <> '{}';

CREATE VIEW unfinished_series AS
SELECT s.id FROM series s JOIN catch_ups c ON c.project_id = s.project_id AND c.metrics <> '{}' AND whole_metric(s.metric) = ANY (c.metrics);

-- Stored runs lack the newer built-in metrics.
INSERT INTO catch_ups (project_id, oldest_run_id, newest_run_id, metrics)
SELECT DISTINCT project_id, 0, (SELECT coalesce(max(id), 0) FROM runs), '{cpu_headroom,gpu_headroom,draws_p95,shader_compiles}'::text[] FROM series;
