-- Zero until the tenant's first secret. It follows the clock, so that it goes on rising after a restore.
ALTER TABLE metadata.configurations ADD COLUMN secrets_revision bigint NOT NULL DEFAULT 0;

CREATE TABLE metadata.secrets (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id   uuid NOT NULL REFERENCES metadata.tenants ON DELETE CASCADE,
    -- All zeros for the tenant's own.
    thread_id   uuid NOT NULL,
    name        text COLLATE "C" NOT NULL,
    -- A spindle.v1.SecretUse.
    use         bytea NOT NULL,
    key_id      text NOT NULL,
    -- It opens only beside this tenant, thread, name and use.
    sealed      bytea NOT NULL,
    update_time timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant_id, thread_id, name)
);
