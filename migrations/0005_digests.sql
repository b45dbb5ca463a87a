-- Made from a run's capture and verdict, so that its page and its check need not read the capture again.
-- A row that is missing, or of another version, is made again when someone asks for it.
CREATE TABLE digests (
    run_id bigint PRIMARY KEY REFERENCES runs,
    version integer NOT NULL,
    explanation jsonb NOT NULL,
    view jsonb NOT NULL
);
