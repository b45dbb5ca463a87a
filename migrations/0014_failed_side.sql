-- Which commit's configuration, checkout or build failed. Until now only the job's message said so.
ALTER TABLE jobs ADD COLUMN failed_side text CHECK (failed_side IN ('commit', 'baseline'));

UPDATE jobs j SET failed_side = CASE WHEN base_sha IS NOT NULL AND starts_with(message, 'in the baseline') THEN 'baseline' ELSE 'commit' END
WHERE plan IS NULL OR EXISTS (SELECT FROM leases WHERE job_id = j.id AND ending = 'error');
