-- Everything about the staged jobs but their points. The bulky JSON is copied from the real jobs.

INSERT INTO commits SELECT project_id, sha, '{}', 'Try another way of streaming the terrain', 'A developer', at FROM staged_requests WHERE is_aside;

INSERT INTO deliveries (id, guid, event, repository, body, state, message, received_at) OVERRIDING SYSTEM VALUE
SELECT id, md5(id::text), 'push', '', '{}', CASE WHEN id % 5000 = 1 THEN 'rejected' ELSE 'accepted' END, 'made 2 jobs', at FROM staged_requests ORDER BY id;

INSERT INTO requests (id, project_id, source, delivery_id, requested_by, git_ref, sha, sha_origin, policy_sha, selection, created_at, pull_request)
OVERRIDING SYSTEM VALUE
SELECT id, project_id, CASE WHEN is_aside THEN 'pull_request' ELSE 'push' END, id, 'developer', 'main', sha, 'given', sha,
       (SELECT selection FROM requests WHERE id = 1), at, CASE WHEN is_aside THEN id END
FROM staged_requests ORDER BY id;

INSERT INTO jobs (id, project_id, target_id, sha, labels, needs, priority, plan, planned_runs, playing_seconds, state, outcome, message,
                  created_at, queued_at, finished_at) OVERRIDING SYSTEM VALUE
SELECT id, project_id, target_id, sha, ARRAY[target], jsonb_build_object('labels', ARRAY[target]), 0, (SELECT plan FROM jobs WHERE id = 1),
       12, 720, 'finished', outcome, (SELECT message FROM jobs WHERE id = 1), at, at, at + interval '15 minutes'
FROM staged_jobs ORDER BY id;
INSERT INTO request_jobs SELECT id, request_id FROM staged_jobs ORDER BY id;

INSERT INTO leases (id, job_id, fence, host_id, epoch_id, phase, started_at, heartbeat_at, deadline_at, ending, ended_at) OVERRIDING SYSTEM VALUE
SELECT id, id, 1, host_id, epoch_id, 'Sending the evidence', at, at, at + interval '4 hours', 'completed', at + interval '15 minutes'
FROM staged_jobs ORDER BY id;

-- Only the newest 5,000 have a timeline and a chart, which would add 20 GB. No list reads further back than those.
WITH real AS MATERIALIZED (
    SELECT record, packed_envelope, tools, record || '{"timeline": null}' AS bare, (SELECT max(id) - 5000 FROM staged_runs) AS last_bare FROM runs WHERE id = 1
)
INSERT INTO runs (id, project_id, sha, purpose, job_id, lease_id, epoch_id, scenario, preset, repeat, superseded, record, packed_envelope, started_at, tools)
OVERRIDING SYSTEM VALUE
SELECT id, project_id, sha, CASE WHEN is_aside THEN 'pull_request' ELSE 'measure' END, job_id, job_id, epoch_id, scenario, preset, repeat, false,
       CASE WHEN id > last_bare THEN record ELSE bare END, CASE WHEN id > last_bare THEN packed_envelope END, at, tools
FROM staged_runs, real;

WITH real AS MATERIALIZED (SELECT DISTINCT ON (outcome) outcome = 'pass' AS passed, * FROM verdicts ORDER BY outcome, run_id)
INSERT INTO verdicts (run_id, outcome, headline, budget, engine_version, verdict, created_at)
SELECT r.id, r.outcome, headline, budget, engine_version, verdict, at FROM staged_runs r LEFT JOIN real ON passed = (r.outcome = 'pass');

INSERT INTO disturbances SELECT id, 'foreign_cpu', format('/usr/bin/updater-%s', job_id % 7) FROM staged_runs WHERE outcome = 'spoiled';
