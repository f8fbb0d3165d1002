-- name: MeasureOtherPlugins :one
SELECT count(*) AS plugins, coalesce(sum(size), 0)::bigint AS size
FROM metadata.plugins WHERE tenant_id = @tenant_id AND id <> @id;

-- name: PutPlugin :exec
INSERT INTO metadata.plugins (tenant_id, id, digest, size, summary, files)
VALUES (@tenant_id, @id, encode(sha256(@summary), 'hex'), @size, @summary, @files)
ON CONFLICT (tenant_id, id) DO UPDATE
SET digest = excluded.digest, size = excluded.size, summary = excluded.summary, files = excluded.files;

-- name: GetPlugin :one
SELECT summary, files FROM metadata.plugins WHERE tenant_id = @tenant_id AND id = @id;

-- name: ListPlugins :many
SELECT summary FROM metadata.plugins WHERE tenant_id = @tenant_id ORDER BY id;

-- name: DeletePlugin :one
DELETE FROM metadata.plugins WHERE tenant_id = @tenant_id AND id = @id RETURNING id;

-- name: HasPlugins :one
SELECT EXISTS (SELECT FROM metadata.plugins WHERE tenant_id = @tenant_id);
