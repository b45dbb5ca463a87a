-- A point carries its commit's position, so that a trend is one range of one index. Triggers keep the two equal.
ALTER TABLE points ADD COLUMN position integer;
DROP INDEX points_by_series;
UPDATE points p SET position = c.position FROM runs r JOIN commits c USING (project_id, sha)
WHERE r.id = p.run_id AND c.position IS NOT NULL;
CREATE INDEX points_by_position ON points (series_id, position) INCLUDE (value, run_id);

CREATE FUNCTION place_point() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.position = (SELECT c.position FROM runs r JOIN commits c USING (project_id, sha) WHERE r.id = NEW.run_id);
    RETURN NEW;
END $$;
CREATE TRIGGER points_are_placed BEFORE INSERT ON points FOR EACH ROW EXECUTE FUNCTION place_point();

CREATE FUNCTION move_points() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE points SET position = NEW.position
    WHERE run_id = ANY (ARRAY(SELECT id FROM runs WHERE project_id = NEW.project_id AND sha = NEW.sha));
    RETURN NULL;
END $$;
CREATE TRIGGER points_follow_commits AFTER UPDATE OF position ON commits
    FOR EACH ROW WHEN (OLD.position IS DISTINCT FROM NEW.position) EXECUTE FUNCTION move_points();

-- A series in blocks of eight positions, so that a long trend need not read every point.
CREATE TABLE blocks (
    series_id bigint NOT NULL REFERENCES series,
    -- Its first position, divided by eight.
    number integer NOT NULL,
    -- A bit for each position that has a point, from the lowest.
    measured integer NOT NULL,
    -- The value, run and position of its highest point. As an array, `max` finds all three.
    highest double precision[] NOT NULL,
    PRIMARY KEY (series_id, number)
) WITH (fillfactor = 90);

-- Adding a point again changes nothing.
CREATE FUNCTION add_to_blocks(series bigint, first integer, last integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO blocks SELECT series, position / 8, bit_or(1 << position % 8), max(ARRAY[value, run_id, position])
    FROM points WHERE series_id = series AND position BETWEEN first AND last GROUP BY position / 8
    ON CONFLICT (series_id, number) DO UPDATE
    SET measured = blocks.measured | excluded.measured, highest = greatest(blocks.highest, excluded.highest);
END $$;
SELECT FROM series, add_to_blocks(id, 0, 2147483647);

CREATE FUNCTION update_blocks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF OLD.position IS NOT NULL THEN
        DELETE FROM blocks WHERE series_id = OLD.series_id AND number = OLD.position / 8;
        PERFORM add_to_blocks(OLD.series_id, OLD.position / 8 * 8, OLD.position / 8 * 8 + 7);
    END IF;
    IF NEW.position IS NOT NULL THEN
        PERFORM add_to_blocks(NEW.series_id, NEW.position, NEW.position);
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER blocks_follow_points AFTER INSERT OR UPDATE OR DELETE ON points FOR EACH ROW EXECUTE FUNCTION update_blocks();

-- The host that others leave a queued job to for a while. Only the default branch feeds series. As a view it was joined
-- with the queue, which took quadratic time whenever the statistics were from before a backfill.
DROP VIEW job_preferences;
CREATE FUNCTION preferred_host(job jobs) RETURNS TABLE (id bigint, name text, queued_seconds double precision) LANGUAGE sql STABLE AS $$
    SELECT h.id, h.name, extract(epoch FROM now() - job.queued_at)::float8 FROM hosts h
    WHERE job.state = 'queued' AND h.id = (SELECT coalesce(job.preferred_host_id, (
        SELECT home_host_id FROM targets t WHERE t.id = job.target_id
          AND (SELECT position FROM commits WHERE project_id = job.project_id AND sha = job.sha) IS NOT NULL
    ))) AND h.health IN ('qualified', 'unknown') AND job.labels <@ h.labels AND NOT coalesce(job.needs -> 'tools' ?| h.missing_tools, false)
    LIMIT 1
$$;

-- Reading this from the record means unpacking its whole timeline.
ALTER TABLE runs ADD COLUMN is_baseline boolean NOT NULL GENERATED ALWAYS AS (record ? 'is_baseline') STORED;

DROP INDEX runs_by_epoch;
CREATE INDEX runs_by_epoch ON runs (epoch_id, started_at) INCLUDE (id);
CREATE INDEX verdicts_spoiled ON verdicts (run_id) WHERE outcome = 'spoiled';
CREATE INDEX requests_by_commit ON requests (project_id, sha);
CREATE INDEX jobs_of_checks ON jobs (project_id, target_id, (part IS NULL)) WHERE purpose = 'check';

-- Asked by `state`, Postgres would read the whole queue whenever its statistics have it empty.
ALTER TABLE jobs ADD COLUMN queued_needs text GENERATED ALWAYS AS (CASE WHEN state = 'queued' THEN md5(needs::text) END) STORED;
CREATE INDEX jobs_by_queued_needs ON jobs (queued_needs) WHERE queued_needs IS NOT NULL;

-- An index alone answers only for rows that were vacuumed. By default the newest fifth are not, and those are the ones read.
ALTER TABLE points SET (autovacuum_vacuum_insert_scale_factor = 0.005);
ALTER TABLE runs SET (autovacuum_vacuum_insert_scale_factor = 0.005);
