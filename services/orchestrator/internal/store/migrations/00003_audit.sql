CREATE TABLE orchestrator.audit (
    id        uuid PRIMARY KEY, -- Of version 7, and so in the order of time.
    tenant_id uuid NOT NULL, -- All zeros for a stranger.
    -- Entries are bounded in number shelf by shelf, so that none can be pushed out by someone who could not have made it.
    shelf     smallint NOT NULL,
    -- A final entry is never changed.
    final     boolean NOT NULL,
    terms     text[] NOT NULL, -- What filters look for.
    payload   bytea NOT NULL -- spindle.v1.AuditEntry
);
CREATE INDEX audit_by_tenant ON orchestrator.audit (tenant_id, id) INCLUDE (shelf);
