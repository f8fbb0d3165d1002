-- Pages of tenants are in this order, whatever the database's collation is.
CREATE INDEX tenants_in_order ON metadata.tenants (name COLLATE "C");
