-- name: LockConfiguration :one
INSERT INTO metadata.configurations (tenant_id) VALUES (@tenant_id)
ON CONFLICT (tenant_id) DO UPDATE SET tenant_id = excluded.tenant_id
RETURNING *;

-- name: UpdateConfiguration :exec
UPDATE metadata.configurations SET version = @version, policy = coalesce(@policy::bytea, ''), allowance = @allowance, pause = @pause, has_plugins = @has_plugins,
    webhook_events = @webhook_events
WHERE tenant_id = @tenant_id;

-- name: ListChangedConfigurations :many
-- A deleted tenant's last turns stay under the requirements that they had.
SELECT known.tenant_id::uuid AS tenant_id, coalesce(c.version, 0)::bigint AS version, c.policy, c.allowance, c.pause, c.webhook_events,
    coalesce(c.secrets_revision, 0)::bigint AS secrets_revision, coalesce(c.has_plugins, false)::boolean AS has_plugins
FROM (SELECT unnest(@tenant_ids::uuid[]) AS tenant_id, unnest(@versions::bigint[]) AS version,
    unnest(@secrets_revisions::bigint[]) AS secrets_revision) known
LEFT JOIN metadata.configurations c ON c.tenant_id = known.tenant_id
WHERE (coalesce(c.version, 0) <> known.version OR coalesce(c.secrets_revision, 0) <> known.secrets_revision)
    AND NOT EXISTS (SELECT FROM metadata.deleted_tenants d WHERE d.id = known.tenant_id);

-- name: GiveFirstAllowance :exec
-- It is part of version zero.
INSERT INTO metadata.configurations AS c (tenant_id, allowance) VALUES (@tenant_id, @allowance)
ON CONFLICT (tenant_id) DO UPDATE SET allowance = coalesce(c.allowance, excluded.allowance);
