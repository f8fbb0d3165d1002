-- name: ReviseSecrets :one
-- It also makes the tenant's writers take turns, so that the limits hold.
INSERT INTO metadata.configurations AS c (tenant_id, secrets_revision)
SELECT id, (extract(epoch FROM clock_timestamp()) * 1000000)::bigint FROM metadata.tenants WHERE id = @tenant_id
ON CONFLICT (tenant_id) DO UPDATE SET secrets_revision = greatest(c.secrets_revision + 1, excluded.secrets_revision)
RETURNING secrets_revision;

-- name: ListStandings :many
SELECT tenant_id, secrets_revision, allowance FROM metadata.configurations WHERE tenant_id = ANY(@tenant_ids::uuid[]);

-- name: ListSecrets :many
SELECT * FROM metadata.secrets WHERE tenant_id = @tenant_id AND thread_id = @thread_id ORDER BY name;

-- name: CountThreadSecrets :one
SELECT count(*) FROM (
    SELECT FROM metadata.secrets WHERE tenant_id = @tenant_id AND thread_id > '00000000-0000-0000-0000-000000000000'
        AND thread_id < 'ffffffff-ffff-ffff-ffff-ffffffffffff' LIMIT @at_most
) counted;

-- name: PutSecret :one
INSERT INTO metadata.secrets (tenant_id, thread_id, name, use, key_id, sealed)
VALUES (@tenant_id, @thread_id, @name, @use, @key_id, @sealed)
ON CONFLICT (tenant_id, thread_id, name) DO UPDATE
SET use = excluded.use, key_id = excluded.key_id, sealed = excluded.sealed, update_time = now()
RETURNING *;

-- name: DeleteSecrets :exec
DELETE FROM metadata.secrets WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND @name::text IN ('', name);

-- name: CountSecretsByKey :many
SELECT key_id, count(*) AS secrets FROM metadata.secrets GROUP BY key_id ORDER BY key_id;

-- name: ListSecretsUnderKeys :many
SELECT * FROM metadata.secrets WHERE id > @after AND key_id = ANY(@key_ids::text[]) ORDER BY id LIMIT @max_rows;

-- name: ResealSecret :exec
-- One that has been replaced meanwhile is left alone.
UPDATE metadata.secrets SET key_id = @key_id, sealed = @sealed WHERE id = @id AND sealed = @was;
