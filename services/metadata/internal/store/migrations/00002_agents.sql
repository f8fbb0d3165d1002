-- The row outlives its agent, so that a version's number is never used twice.
CREATE TABLE metadata.agents (
    tenant_id    uuid NOT NULL REFERENCES metadata.tenants ON DELETE CASCADE,
    name         text COLLATE "C" NOT NULL,
    last_version bigint NOT NULL DEFAULT 0,
    -- The request that last deleted it.
    deleted_by   bytea,
    PRIMARY KEY (tenant_id, name)
);

CREATE TABLE metadata.agent_versions (
    tenant_id   uuid NOT NULL,
    name        text COLLATE "C" NOT NULL,
    version     bigint NOT NULL,
    -- The spec's own, for lists. It may hold U+0000.
    description bytea NOT NULL,
    -- A spindle.v1.AgentSpec.
    spec        bytea NOT NULL,
    create_time timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, name, version),
    FOREIGN KEY (tenant_id, name) REFERENCES metadata.agents ON DELETE CASCADE
);

CREATE TABLE metadata.configurations (
    tenant_id uuid PRIMARY KEY REFERENCES metadata.tenants ON DELETE CASCADE,
    version   bigint NOT NULL DEFAULT 0,
    -- A spindle.v1.Policy.
    policy    bytea NOT NULL DEFAULT ''
);
