-- A series belongs to a host's epoch, so a run without one can never enter it.
ALTER TABLE runs ADD CONSTRAINT uploads_have_no_host
    CHECK (purpose <> 'upload' OR (job_id IS NULL AND lease_id IS NULL AND epoch_id IS NULL));

CREATE INDEX runs_uploaded ON runs (id) WHERE purpose = 'upload';
CREATE INDEX artifacts_uploaded ON artifacts (run_id) WHERE job_id IS NULL;

CREATE VIEW uploads AS
SELECT r.id, p.name AS project, v.verdict, r.envelope, r.record || jsonb_build_object(
    'id', r.id, 'uploaded_at', r.started_at, 'project', p.name, 'sha', r.sha, 'subject', c.subject,
    'host_qualified', r.epoch_id IS NOT NULL, 'outcome', v.outcome, 'headline', v.headline, 'summary', v.verdict -> 'summary'
) AS upload
FROM runs r JOIN latest_verdicts v ON v.run_id = r.id LEFT JOIN projects p ON p.id = r.project_id
LEFT JOIN commits c ON (c.project_id, c.sha) = (r.project_id, r.sha)
WHERE r.purpose = 'upload';
