-- A name in a job's event has a column of its own, so that it can be hidden or changed without reading the sentence.
-- The sentence is `message`, then the actor's or the named host's name, and then `rest`.
ALTER TABLE events
    ADD COLUMN actor text,
    ADD COLUMN named_host_id bigint REFERENCES hosts,
    ADD COLUMN rest text NOT NULL DEFAULT '';

UPDATE events e SET message = format('Attempt %s began on ', l.fence), named_host_id = l.host_id
FROM leases l WHERE e.job_id = l.job_id AND starts_with(e.message, format('Attempt %s began on ', l.fence));

-- Only admins' names are ever hidden. In these rows, an actor opens a sentence or follows "by".
WITH admins AS (
    SELECT format('^(|.* by )(%s)(\.*(?:[^A-Za-z0-9_.-].*)?)$', string_agg(DISTINCT replace(name, '.', '\.'), '|')) AS pattern
    FROM tokens WHERE role = 'admin' AND kind = 'api' HAVING count(*) > 0
)
UPDATE events SET (message, actor, rest) = (SELECT part[1], part[2], part[3] FROM regexp_match(message, pattern) part)
FROM admins WHERE job_id IS NOT NULL AND named_host_id IS NULL AND message ~ pattern;

-- Whoever cancelled it, or its last job.
ALTER TABLE bisections ADD COLUMN cancelled_by text;
UPDATE bisections SET cancelled_by = substring(message FROM 'Cancelled by (.*)$') WHERE outcome = 'cancelled';
