-- name: EnsureTenant :one
-- The update locks the row, so services that start together take turns.
INSERT INTO metadata.tenants (name) VALUES (@name)
ON CONFLICT (name) DO UPDATE SET name = excluded.name
RETURNING id;

-- name: ConfigureOperatorKey :exec
WITH replaced AS (
    DELETE FROM metadata.keys WHERE configured AND sha256 <> @sha256
)
INSERT INTO metadata.keys (sha256, tenant_id, operator, configured) VALUES (@sha256, @tenant_id, true, true)
ON CONFLICT (sha256) DO UPDATE SET tenant_id = excluded.tenant_id, operator = true, configured = true;

-- name: GetKey :one
SELECT tenant_id, operator FROM metadata.keys WHERE sha256 = @sha256;
