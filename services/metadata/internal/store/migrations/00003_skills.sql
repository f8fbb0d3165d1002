CREATE TABLE metadata.skills (
    tenant_id   uuid NOT NULL REFERENCES metadata.tenants ON DELETE CASCADE,
    name        text COLLATE "C" NOT NULL,
    sha256      text NOT NULL,
    size        bigint NOT NULL,
    -- Each is a spindle.v1.Skill: one has only its files, and the other all the rest.
    summary     bytea NOT NULL,
    files       bytea NOT NULL,
    PRIMARY KEY (tenant_id, name)
);
