-- A node that has a tenant's configuration knows from this whether it lacks anything without the plugins.
ALTER TABLE metadata.configurations ADD COLUMN has_plugins boolean NOT NULL DEFAULT false;

CREATE TABLE metadata.plugins (
    tenant_id   uuid NOT NULL REFERENCES metadata.tenants ON DELETE CASCADE,
    id          text COLLATE "C" NOT NULL,
    -- Of the summary, which changes with the trust in its hooks as well as with the files.
    digest      text NOT NULL,
    size        bigint NOT NULL,
    -- Each is a spindle.v1.Plugin: one has only its files, and the other all the rest.
    summary     bytea NOT NULL,
    files       bytea NOT NULL,
    PRIMARY KEY (tenant_id, id)
);
