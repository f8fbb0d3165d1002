ALTER TABLE metadata.tenants
    -- Another whenever its keys or claim rules change. Unlike a counter, it cannot come back after a restore.
    ADD COLUMN access_revision uuid NOT NULL DEFAULT gen_random_uuid(),
    -- The request that made it.
    ADD COLUMN created_by bytea;

-- A spindle.v1.Allowance. NULL until one has been set.
ALTER TABLE metadata.configurations ADD COLUMN allowance bytea;

ALTER TABLE metadata.keys
    ADD COLUMN id            uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
    ADD COLUMN name          text NOT NULL DEFAULT 'bootstrap',
    -- A spindle.v1.AccessRole. `operator` repeats it for the release before roles.
    ADD COLUMN role          smallint NOT NULL DEFAULT 4,
    ADD COLUMN expire_time   timestamptz,
    ADD COLUMN revoke_time   timestamptz,
    ADD COLUMN last_use_time timestamptz;
UPDATE metadata.keys SET role = 5 WHERE operator;
CREATE INDEX keys_by_tenant ON metadata.keys (tenant_id, create_time);

CREATE TABLE metadata.issuers (
    name text COLLATE "C" PRIMARY KEY,
    url  text NOT NULL UNIQUE,
    -- A spindle.v1.IssuerSpec, less its rules.
    spec bytea NOT NULL
);

CREATE TABLE metadata.claim_rules (
    issuer    text COLLATE "C" NOT NULL REFERENCES metadata.issuers ON DELETE CASCADE,
    position  integer NOT NULL,
    tenant_id uuid NOT NULL REFERENCES metadata.tenants ON DELETE CASCADE,
    -- A spindle.v1.ClaimRule.
    rule      bytea NOT NULL,
    PRIMARY KEY (issuer, position)
);
CREATE INDEX claim_rules_by_tenant ON metadata.claim_rules (tenant_id);

CREATE FUNCTION metadata.revise_access() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE metadata.tenants SET access_revision = gen_random_uuid() WHERE id IN (OLD.tenant_id, NEW.tenant_id);
    RETURN NULL;
END
$$;
CREATE TRIGGER revise_access AFTER INSERT OR DELETE OR UPDATE OF tenant_id, name, role, expire_time, revoke_time ON metadata.keys
    FOR EACH ROW EXECUTE FUNCTION metadata.revise_access();
CREATE TRIGGER revise_access AFTER INSERT OR DELETE OR UPDATE ON metadata.claim_rules
    FOR EACH ROW EXECUTE FUNCTION metadata.revise_access();

-- All that stays of a deleted tenant. It tells an executor that comes back, however late, what to remove.
CREATE TABLE metadata.deleted_tenants (
    id          uuid PRIMARY KEY,
    name        text NOT NULL,
    delete_time timestamptz NOT NULL DEFAULT now(),
    purge_time  timestamptz
);
