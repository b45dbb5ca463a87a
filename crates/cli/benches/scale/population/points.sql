-- Every metric of every staged run that is not spoiled, and each job's events.

INSERT INTO points (run_id, series_id, value, position)
SELECT r.id, unnest(s.ids), 16.8 + 0.6 * level + 0.1 * random(), position
FROM staged_runs r LEFT JOIN (
    SELECT project_id, epoch_id, scenario, preset, array_agg(id ORDER BY id) AS ids FROM series GROUP BY 1, 2, 3, 4
) s USING (project_id, epoch_id, scenario, preset)
WHERE outcome <> 'spoiled';

INSERT INTO events (job_id, message, at)
SELECT id, message, at FROM staged_jobs, unnest(
    ARRAY['Requested by developer, under the gate of ' || left(sha, 8), 'Attempt 1 began on ' || host]
    || array_fill('walk / smooth / repeat 1: ' || outcome, '{12}') || ARRAY['Attempt 1 ended: completed', 'Ended as ' || outcome]
) message;
