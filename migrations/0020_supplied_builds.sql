ALTER TABLE projects ADD COLUMN builds text NOT NULL DEFAULT 'own' CHECK (builds IN ('own', 'outside'));

-- For a token that is lent to a workflow run: the one commit whose builds it may supply, and in whose name.
ALTER TABLE tokens ADD COLUMN supplies jsonb;

-- Someone who supplies the same files again supplies the same build.
CREATE UNIQUE INDEX supplied_builds ON builds (project_id, sha, listing, supplied_by) WHERE supplied_by IS NOT NULL;

-- Deliveries that are acted on again when a build of the commit is supplied.
CREATE TABLE awaited_builds (
    project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    sha text NOT NULL,
    delivery_id bigint NOT NULL REFERENCES deliveries ON DELETE CASCADE,
    PRIMARY KEY (project_id, sha, delivery_id)
);
CREATE INDEX awaited_builds_by_delivery ON awaited_builds (delivery_id);

-- The same for plans that measure the same supplied files, whoever supplied them. Null for a build of ours.
CREATE FUNCTION supplied_files(plan jsonb) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT coalesce(listing, id::text) FROM builds WHERE id = (plan ->> 'supplied_build')::bigint);
