-- A point carries its commit's position, so that a trend is one range of one index. Triggers keep the two equal.
-- They cannot miss each other: storing a run holds its commit's key, and `position` is part of a key.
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

-- Reading this from the record means unpacking its whole timeline.
ALTER TABLE runs ADD COLUMN is_baseline boolean NOT NULL GENERATED ALWAYS AS (record ? 'is_baseline') STORED;

DROP INDEX runs_by_epoch;
CREATE INDEX runs_by_epoch ON runs (epoch_id, started_at) INCLUDE (id);
CREATE INDEX verdicts_spoiled ON verdicts (run_id) WHERE outcome = 'spoiled';
CREATE INDEX requests_by_commit ON requests (project_id, sha);
CREATE INDEX jobs_of_checks ON jobs (project_id, target_id, (part IS NULL)) WHERE purpose = 'check';
CREATE INDEX jobs_queued_by_needs ON jobs (md5(needs::text)) WHERE state = 'queued';

-- An index alone answers only for rows that were vacuumed. By default the newest fifth are not, and those are the ones read.
ALTER TABLE points SET (autovacuum_vacuum_insert_scale_factor = 0.005);
ALTER TABLE runs SET (autovacuum_vacuum_insert_scale_factor = 0.005);
