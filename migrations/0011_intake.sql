-- Large captures that are being read. A row that outlives its server says that the reading may have killed it.
CREATE TABLE readings (
    subject text NOT NULL,
    server bigint NOT NULL,
    began_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (subject, server)
);

-- The commit that a delivery turned out to be about, so that a later try or a replay does not read its ref again.
ALTER TABLE deliveries ADD COLUMN sha text;
UPDATE deliveries d SET sha = q.sha
FROM (SELECT DISTINCT ON (delivery_id) delivery_id, sha FROM requests WHERE sha_origin = 'tip_at_receipt' ORDER BY delivery_id, id) q
WHERE q.delivery_id = d.id;
