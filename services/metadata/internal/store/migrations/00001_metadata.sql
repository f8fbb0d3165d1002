CREATE SCHEMA metadata;

CREATE TABLE metadata.tenants (
    id          uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    name        text NOT NULL UNIQUE,
    create_time timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE metadata.keys (
    sha256      bytea PRIMARY KEY CHECK (length(sha256) = 32),
    tenant_id   uuid NOT NULL REFERENCES metadata.tenants ON DELETE CASCADE,
    operator    boolean NOT NULL,
    -- The key came from the service's configuration, and goes when another is configured.
    configured  boolean NOT NULL DEFAULT false,
    create_time timestamptz NOT NULL DEFAULT now()
);

-- A fact is a record of the past, so it does not depend on its tenant's row.
CREATE TABLE metadata.facts (
    turn_id    uuid PRIMARY KEY,
    tenant_id  uuid NOT NULL,
    thread_id  uuid NOT NULL,
    start_time timestamptz NOT NULL,
    end_time   timestamptz NOT NULL,
    -- A spindle.v1.TurnFact. Its labels may hold U+0000, which text and jsonb cannot.
    payload    bytea NOT NULL
);

CREATE INDEX facts_by_tenant ON metadata.facts (tenant_id, start_time, turn_id);
CREATE INDEX facts_by_thread ON metadata.facts (tenant_id, thread_id, start_time, turn_id);
