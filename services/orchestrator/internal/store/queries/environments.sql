-- name: InsertEnvironment :exec
INSERT INTO orchestrator.environments (tenant_id, id, thread_id, workspace_id, generation, payload)
VALUES (@tenant_id, @id, @thread_id, @workspace_id, @generation, @payload);

-- name: GetEnvironment :one
SELECT * FROM orchestrator.environments WHERE tenant_id = @tenant_id AND id = @id;

-- name: ListEnvironments :many
SELECT * FROM orchestrator.environments
WHERE tenant_id = @tenant_id AND id > @after_id AND thread_id IS NULL
ORDER BY id LIMIT @max_rows;

-- name: ListThreadEnvironments :many
SELECT e.* FROM orchestrator.thread_environments s
JOIN orchestrator.environments e ON (e.tenant_id, e.id) = (s.tenant_id, s.environment_id)
WHERE s.tenant_id = @tenant_id AND s.thread_id = @thread_id
ORDER BY s.position;

-- name: DeleteEnvironment :one
DELETE FROM orchestrator.environments WHERE tenant_id = @tenant_id AND id = @id RETURNING workspace_id;
