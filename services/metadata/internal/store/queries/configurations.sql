-- name: LockConfiguration :one
INSERT INTO metadata.configurations (tenant_id) VALUES (@tenant_id)
ON CONFLICT (tenant_id) DO UPDATE SET tenant_id = excluded.tenant_id
RETURNING *;

-- name: UpdateConfiguration :exec
UPDATE metadata.configurations SET version = @version, policy = coalesce(@policy::bytea, '') WHERE tenant_id = @tenant_id;

-- name: ListChangedConfigurations :many
SELECT known.tenant_id::uuid AS tenant_id, coalesce(c.version, 0)::bigint AS version, c.policy
FROM (SELECT unnest(@tenant_ids::uuid[]) AS tenant_id, unnest(@versions::bigint[]) AS version) known
LEFT JOIN metadata.configurations c ON c.tenant_id = known.tenant_id
WHERE coalesce(c.version, 0) <> known.version;
