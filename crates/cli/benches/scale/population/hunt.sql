-- What the hunt would have found: each series' levels, and a regression with a bisection for each rise.

CREATE TEMPORARY TABLE levels AS
SELECT project_id, epoch_id, host_id, level, min(position) AS first, max(position) AS last, min(at) AS at
FROM staged_jobs WHERE NOT is_aside GROUP BY 1, 2, 3, 4, position / 400;

INSERT INTO histories
SELECT s.id, jsonb_agg(jsonb_build_object(
    'series_id', s.id, 'first', first, 'last', last, 'typical', 16.85 + 0.6 * level, 'low', 16.8 + 0.6 * level, 'high', 16.9 + 0.6 * level,
    'changed_from', CASE WHEN first % 400 = 0 THEN 17.45 - 0.6 * level END
) ORDER BY first)
FROM levels JOIN series s USING (project_id, epoch_id) GROUP BY s.id
ON CONFLICT (series_id, coalesce(branch_id, 0)) DO UPDATE SET stretches = excluded.stretches;

CREATE TEMPORARY TABLE rises AS
SELECT row_number() OVER (ORDER BY at) AS id, l.*, good.sha AS good, bad.sha AS bad FROM levels l
JOIN commits good ON (good.project_id, good.position) = (l.project_id, first - 1)
JOIN commits bad ON (bad.project_id, bad.position) = (l.project_id, first) WHERE level = 1 AND first % 400 = 0;

INSERT INTO regressions (id, project_id, state, announced_sha, created_at) OVERRIDING SYSTEM VALUE
SELECT id, project_id, CASE WHEN at > now() - interval '120 days' THEN 'new' ELSE 'fixed' END, bad, at FROM rises;
INSERT INTO moved_series
SELECT r.id, s.id, 16.85, 17.45, 1, good, bad, good, bad, false, NULL, false
FROM rises r JOIN series s USING (project_id, epoch_id) WHERE metric IN ('interval_p95_ms', 'cpu_p95_ms');

INSERT INTO bisections (id, project_id, regression_id, requested_by, scenario, preset, target, host_id, metric, commits, minutes, outcome, message, range)
OVERRIDING SYSTEM VALUE
SELECT id, project_id, id, 'pacegate', 'walk', 'smooth', 'desktop', host_id, 'interval_p95_ms', ARRAY[good, bad], 60, 'range', 'Out of time', ARRAY[good, bad]
FROM rises;
-- Five jobs each, which is the hour that a bisection gets, taken from among the pull requests'.
UPDATE jobs j SET purpose = 'bisect', bisection_id = taken.bisection_id, step = '{"kind": "probe", "commit": 1, "runs": 12}'
FROM (SELECT id, (row_number() OVER (ORDER BY id) + 4) / 5 AS bisection_id FROM staged_jobs WHERE is_aside) taken
WHERE j.id = taken.id AND taken.bisection_id IN (SELECT id FROM rises);

SELECT setval(pg_get_serial_sequence(name, 'id'), (SELECT max(id) FROM staged_runs))
FROM unnest('{deliveries,requests,jobs,leases,runs,regressions,bisections}'::text[]) name;
DROP TABLE size, staged_requests, staged_jobs, staged_runs;
