-- A comparison, and a trend that is long enough to be read from its blocks.
INSERT INTO jobs (kind, purpose, project_id, target_id, sha, base_sha, labels, needs, priority, plan, planned_runs, playing_seconds)
SELECT 'compare', 'compare', project_id, target_id, sha, sha, labels, needs, priority, plan, planned_runs, playing_seconds FROM jobs WHERE id = 1;
INSERT INTO request_jobs VALUES (3, 1);
INSERT INTO commits SELECT 1, lpad(to_hex(n), 40, '0'), '{}', '', '', now(), n FROM generate_series(1, 1299) n;
INSERT INTO runs (project_id, sha, purpose, epoch_id, scenario, preset, repeat, superseded, record, envelope, started_at)
SELECT 1, sha, 'measure', 1, 'walk', 'quick', 1, false, '{}', '{}', now() FROM commits WHERE position > 0 ORDER BY position;
INSERT INTO verdicts (run_id, outcome, headline, budget, engine_version, verdict)
SELECT r.id, outcome, headline, budget, engine_version, verdict FROM runs r, verdicts WHERE r.id > 1;
INSERT INTO points SELECT id, 1, CASE id WHEN 701 THEN 44.5 ELSE 16 END FROM runs WHERE id > 1;
-- Only its message says that it was the baseline that did not build.
UPDATE jobs SET state = 'finished', outcome = 'error', finished_at = now(), message = 'in the baseline: the build failed' WHERE id = 3;
INSERT INTO leases (job_id, fence, host_id, epoch_id, deadline_at, ending, ended_at) VALUES (3, 1, 1, 1, now(), 'error', now());
-- Only sentences say who did these things, and where.
INSERT INTO tokens (name, role, kind, secret_sha256) VALUES ('admin', 'admin', 'api', 'y'), ('j.doe', 'admin', 'api', 'z');
INSERT INTO events (job_id, message) SELECT 3, unnest(ARRAY[
    'Requested by admin, under the gate of 1a2b', 'Also requested by admin-2', 'Attempt 1 began on rig', 'j.doe asked the host to stop',
    'Also requested by jxdoe', 'If that is meant, an admin can accept it', 'Ended as cancelled: Cancelled by j.doe'
]);
INSERT INTO bisections (project_id, requested_by, scenario, preset, target, commits, minutes, outcome, message)
SELECT 1, 'ci', 'walk', 'quick', 'pc', ARRAY[sha, sha], 60, 'cancelled', 'Job 3: Cancelled by j.doe' FROM jobs WHERE id = 3;
-- Findings from before there were symbols.
INSERT INTO digests (run_id, version, explanation, view) VALUES (2, 0, '{}', 'null');
