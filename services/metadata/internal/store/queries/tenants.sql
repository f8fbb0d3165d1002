-- name: EnsureTenant :one
-- The update locks the row, so those that ask together take turns.
INSERT INTO metadata.tenants (name, created_by) VALUES (@name, @created_by)
ON CONFLICT (name) DO UPDATE SET name = excluded.name
RETURNING *;

-- name: LockTenant :one
SELECT name FROM metadata.tenants WHERE id = @id FOR NO KEY UPDATE;

-- name: GetTenant :one
SELECT t.id, t.name, t.create_time, coalesce(c.version, 0)::bigint AS version, c.allowance, c.pause
FROM metadata.tenants t LEFT JOIN metadata.configurations c ON c.tenant_id = t.id
WHERE t.id = @id;

-- name: ListTenants :many
SELECT t.id, t.name, t.create_time, coalesce(c.version, 0)::bigint AS version, c.allowance, c.pause
FROM metadata.tenants t LEFT JOIN metadata.configurations c ON c.tenant_id = t.id
WHERE t.name COLLATE "C" > @after::text
ORDER BY t.name COLLATE "C" LIMIT @size;

-- name: ListAccessRevisions :many
SELECT id, name, access_revision FROM metadata.tenants;

-- name: DeleteTenant :exec
WITH deleted AS (
    DELETE FROM metadata.tenants t WHERE t.id = @id RETURNING t.id, t.name
)
INSERT INTO metadata.deleted_tenants (id, name) SELECT deleted.id, deleted.name FROM deleted;

-- name: ListDeletedTenants :many
SELECT * FROM metadata.deleted_tenants WHERE id::text COLLATE "C" > @after::text ORDER BY id LIMIT @size;

-- name: DeleteFactsOfDeletedTenant :execrows
DELETE FROM metadata.facts WHERE turn_id IN (
    SELECT f.turn_id FROM metadata.facts f JOIN metadata.deleted_tenants d ON d.id = f.tenant_id WHERE d.id = @id LIMIT 10000
);

-- name: MarkTenantPurged :exec
UPDATE metadata.deleted_tenants SET purge_time = coalesce(purge_time, now()) WHERE id = @id;
