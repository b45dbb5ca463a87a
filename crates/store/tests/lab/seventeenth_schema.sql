-- A regression, and a searched series, from when only the default branch had them.
INSERT INTO histories VALUES (1, '[{"series_id": 1, "first": 0, "last": 1299, "typical": 16, "low": 15, "high": 17, "changed_from": null}]');
INSERT INTO regressions (project_id) VALUES (1);
INSERT INTO moved_series SELECT 1, 1, 16, 44.5, 1, good, bad, good, bad, false, NULL, false
FROM lpad(to_hex(697), 40, '0') good, lpad(to_hex(700), 40, '0') bad;
INSERT INTO stale_series (series_id) VALUES (1);
