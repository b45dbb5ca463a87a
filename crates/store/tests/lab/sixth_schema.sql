-- What the first schema could not hold, added once its rows have reached the sixth.
INSERT INTO tokens (name, role, kind, secret_sha256, expires_at, projects)
VALUES ('workflow run 1', 'viewer', 'api', sha256('lent'), now() + interval '1 day', '{game}');
INSERT INTO blobs VALUES ('capture', 100000);
INSERT INTO artifacts (job_id, lease_id, run_id, path, sha256) VALUES (1, 1, 1, 'runs/walk/quick-1/capture.jsonl', 'capture');
INSERT INTO series (project_id, metric, scenario, preset, epoch_id, workload, interval_source)
VALUES (1, 'interval_p95_ms', 'walk', 'quick', 1, 'workload', '');
INSERT INTO points (run_id, series_id, value) VALUES (1, 1, 16);
UPDATE jobs SET finished_at = now() - interval '1 year' WHERE id = 1;
