-- name: ForgetOtherConfiguredKeys :exec
DELETE FROM metadata.keys WHERE configured AND revoke_time IS NULL AND sha256 <> @sha256;

-- name: ConfigureOperatorKey :one
-- The key that it replaces is revoked. A revoked key keeps its row, so that a stale configuration neither
-- brings it back nor ends its successor. For a key that has a lower role, there is no row.
WITH replaced AS (
    UPDATE metadata.keys SET revoke_time = now() WHERE configured AND revoke_time IS NULL AND sha256 <> @sha256
    AND NOT EXISTS (SELECT FROM metadata.keys stale WHERE stale.sha256 = @sha256 AND stale.revoke_time IS NOT NULL)
)
INSERT INTO metadata.keys (sha256, tenant_id, operator, role, configured) VALUES (@sha256, @tenant_id, true, 5, true)
ON CONFLICT (sha256) DO UPDATE SET role = 5, configured = true WHERE metadata.keys.operator
RETURNING *;

-- name: ResolveAdminKey :one
SELECT tenant_id, operator FROM metadata.keys
WHERE sha256 = @sha256 AND role >= 4 AND coalesce(least(revoke_time, expire_time) > now(), true);

-- name: ListKeys :many
SELECT * FROM metadata.keys WHERE tenant_id = ANY (@tenant_ids::uuid[]) ORDER BY create_time, id;

-- name: InsertKey :one
INSERT INTO metadata.keys (id, sha256, tenant_id, name, role, operator, expire_time)
VALUES (@id, @sha256, @tenant_id, @name, @role::smallint, @role::smallint = 5, @expire_time)
RETURNING *;

-- name: UpdateKey :exec
UPDATE metadata.keys SET name = @name, expire_time = @expire_time, revoke_time = @revoke_time WHERE tenant_id = @tenant_id AND id = @id;

-- name: ForgetEndedKeys :exec
DELETE FROM metadata.keys WHERE id IN (
    SELECT ended.id FROM metadata.keys ended
    WHERE ended.tenant_id = @tenant_id AND NOT ended.configured AND least(ended.revoke_time, ended.expire_time) <= now()
    ORDER BY least(ended.revoke_time, ended.expire_time) DESC OFFSET @kept
);

-- name: MarkKeysUsed :exec
UPDATE metadata.keys SET last_use_time = now()
WHERE id IN (SELECT used.id FROM metadata.keys used WHERE used.id = ANY (@ids::uuid[]) FOR UPDATE SKIP LOCKED);

-- name: HasOperatorKey :one
SELECT EXISTS (SELECT FROM metadata.keys WHERE role = 5 AND coalesce(least(revoke_time, expire_time) > now(), true));
