-- Files that name the stacks of a project's runs afterwards. One that takes another's place gets a new id.
CREATE TABLE symbol_files (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project_id bigint NOT NULL REFERENCES projects,
    build_id text NOT NULL,
    name text NOT NULL,
    has_lines boolean NOT NULL,
    sha256 text NOT NULL REFERENCES blobs,
    uploaded_by text NOT NULL,
    uploaded_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (project_id, build_id)
);
CREATE INDEX symbol_files_by_content ON symbol_files (sha256);

-- For each file of stacks, the build ids of its modules that have no lines.
CREATE TABLE stack_files (
    sha256 text PRIMARY KEY REFERENCES blobs ON DELETE CASCADE,
    wanted_build_ids text[] NOT NULL
);

-- A file of stacks as these symbol files name it. A row that is missing is made again when someone asks for it.
CREATE TABLE named_stacks (
    sha256 text NOT NULL REFERENCES blobs ON DELETE CASCADE,
    project_id bigint NOT NULL REFERENCES projects ON DELETE CASCADE,
    symbol_files bigint[] NOT NULL,
    content bytea NOT NULL,
    PRIMARY KEY (sha256, project_id)
);

-- Those that its findings were made with. They are made again once others apply.
ALTER TABLE digests ADD COLUMN symbol_files bigint[] NOT NULL DEFAULT '{}';
