-- One object of the store for builds. Each of its chunks has a slot, which it keeps when the pack is rewritten.
CREATE TABLE packs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    object text NOT NULL,
    bytes integer NOT NULL,
    -- The slots that still have a row in `chunks`, and what those take of the object.
    live varbit NOT NULL,
    live_bytes integer NOT NULL,
    -- The slots that an upload which has yet to end counts on, and when it last did.
    wanted varbit,
    wanted_at timestamptz
);
CREATE INDEX packs_by_project ON packs (project_id);

CREATE TABLE chunks (
    project_id bigint NOT NULL,
    pack_id bigint NOT NULL REFERENCES packs ON DELETE CASCADE,
    slot integer NOT NULL,
    -- Where its frame lies in the object.
    start integer NOT NULL,
    length integer NOT NULL,
    -- Before compression.
    size integer NOT NULL,
    hash bytea NOT NULL,
    PRIMARY KEY (project_id, hash)
);
CREATE INDEX chunks_by_pack ON chunks (pack_id);

-- A folder whose chunks the store has all of.
CREATE TABLE listings (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    hash text NOT NULL,
    files bigint NOT NULL,
    bytes bigint NOT NULL,
    offered_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (project_id, hash)
);

-- Its chunks, at a bit for each, since a row for each would be a million rows a build.
CREATE TABLE listing_packs (
    listing_id bigint NOT NULL REFERENCES listings ON DELETE CASCADE,
    pack_id bigint NOT NULL REFERENCES packs ON DELETE CASCADE,
    slots varbit NOT NULL,
    PRIMARY KEY (listing_id, pack_id)
);
CREATE INDEX listing_packs_by_pack ON listing_packs (pack_id);

-- Objects that no pack names any more, until they are deleted from the store.
CREATE TABLE dead_objects (object text PRIMARY KEY);
