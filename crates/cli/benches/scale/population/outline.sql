-- Two years of a lab around the few real jobs that are there already: hosts, projects, and one staged row for each
-- job and each run to come. `scale.runs` says how many runs are to have metrics.

CREATE TABLE size AS
SELECT ceil(current_setting('scale.runs')::int / 24.0)::int AS requests, 1000 AS first_id,
       (SELECT max(position) - 2 FROM commits) AS last_position;

-- Twenty hosts, each in its fourth epoch.
UPDATE epochs SET number = 4;
UPDATE calibrations SET epoch = 4;
INSERT INTO hosts (name, token_id, agent_key, agent_version, labels, profile, failures, fingerprint, rules, recheck, calibrated_until)
SELECT format('rig-%s', n), token_id, agent_key, agent_version, ARRAY[CASE n % 2 WHEN 1 THEN 'desktop' ELSE 'handheld' END],
       profile, failures, fingerprint, rules, recheck, calibrated_until
FROM hosts, generate_series(1, 20) n WHERE name = 'rig-1' ON CONFLICT DO NOTHING;
INSERT INTO epochs (host_id, number, profile, fingerprint, changes)
SELECT id, n, profile, fingerprint, ARRAY[format('driver: 2%s.1 → 2%s.1', n, n + 1)] FROM hosts, generate_series(1, 4) n
ON CONFLICT DO NOTHING;
INSERT INTO calibrations (host_id, epoch, figures, failures, at)
SELECT h.id, 1 + day * 4 / 731, (SELECT figures FROM calibrations LIMIT 1), '{}', now() - (730 - day) * interval '1 day'
FROM generate_series(1, 730) day, hosts h ORDER BY day;
INSERT INTO events (host_id, message, health, at)
SELECT host_id, 'Calibrated: the smallest detectable regression is 1.2%', 'qualified', at FROM calibrations ORDER BY id;

INSERT INTO projects (name, repo, default_branch, workflows, current_targets, bisect_minutes, metrics)
SELECT other, repo, default_branch, workflows, current_targets, bisect_minutes, metrics
FROM projects, unnest('{sequel,racer,puzzler,demo,retired}'::text[]) other;
INSERT INTO targets (project_id, name) SELECT id, unnest('{desktop,handheld}'::text[]) FROM projects ON CONFLICT DO NOTHING;
INSERT INTO commits SELECT p.id, sha, parents, subject, author, committed_at, position FROM commits, projects p WHERE p.id > 1;

-- Of ten requests, three are for the first project's default branch, and one for a pull request of it.
CREATE UNLOGGED TABLE staged_requests AS
WITH dealt AS (
    SELECT first_id + n AS id, n % 10 = 3 AND n > 20 AS is_aside, 1 + n * 4 / (requests + 1) AS epoch, last_position,
           CASE WHEN n <= 20 THEN 6 ELSE ('{1,1,1,1,2,2,3,3,4,5}'::bigint[])[n % 10 + 1] END AS project_id,
           now() - interval '1 hour' - interval '730 days' * (1 - n::float8 / requests) AS at
    FROM size, generate_series(1, requests) n
), placed AS (
    SELECT *, CASE WHEN NOT is_aside THEN last_position + 1 - row_number() OVER (PARTITION BY project_id, is_aside ORDER BY id DESC) END::int AS position
    FROM dealt
)
SELECT placed.*, coalesce(c.sha, md5(id::text) || '00000000') AS sha FROM placed LEFT JOIN commits c USING (project_id, position);

-- Each target has its own host, and pull requests go to the other eight. Levels change every 400 commits.
CREATE UNLOGGED TABLE staged_jobs AS
SELECT q.id * 2 + side AS id, q.id AS request_id, q.project_id, t.id AS target_id, t.name AS target, q.sha, q.position, q.at, is_aside,
       h.id AS host_id, h.name AS host, e.id AS epoch_id, coalesce(q.position / 400 % 2, 0) AS level,
       CASE WHEN q.id % 17 = 0 THEN 'fail' ELSE 'pass' END AS outcome
FROM staged_requests q CROSS JOIN (VALUES (0, 'desktop'), (1, 'handheld')) sides (side, name)
JOIN targets t ON (t.project_id, t.name) = (q.project_id, sides.name)
JOIN hosts h ON h.name = format('rig-%s', CASE WHEN is_aside THEN 13 + q.id / 10 % 4 * 2 ELSE q.project_id * 2 - 1 END + side)
JOIN epochs e ON (e.host_id, e.number) = (h.id, q.epoch);
ANALYZE staged_jobs;

-- One job in eight also has a spoiled run.
CREATE UNLOGGED TABLE staged_runs AS
SELECT j.id * 13 + place AS id, j.id AS job_id, project_id, sha, position, epoch_id, is_aside, level, at + place * interval '1 minute' AS at,
       CASE WHEN place <= 6 THEN 'battle' ELSE 'walk' END AS scenario,
       CASE WHEN (place + 2) / 3 % 2 = 1 THEN 'fast' ELSE 'smooth' END AS preset, 1 + (place + 2) % 3 AS repeat,
       CASE WHEN place = 0 THEN 'spoiled' ELSE outcome END AS outcome
FROM staged_jobs j, generate_series(sign(j.id % 8)::int, 12) place ORDER BY 1;
ANALYZE staged_runs;

INSERT INTO series (project_id, metric, scenario, preset, epoch_id, workload, interval_source, definition, sign)
SELECT project_id, metric, scenario, preset, epoch_id, workload, interval_source, definition, sign
FROM (SELECT DISTINCT project_id, epoch_id, scenario, preset FROM staged_runs) measured,
     (SELECT DISTINCT metric, workload, interval_source, definition, sign FROM series) real
ORDER BY epoch_id ON CONFLICT DO NOTHING;
ANALYZE series;
