-- name: InsertEnvironment :exec
INSERT INTO orchestrator.environments (tenant_id, id, thread_id, workspace_id, family_id, generation, payload, workspace, origin_bytes)
VALUES (@tenant_id, @id, @thread_id, @workspace_id, @family_id, @generation, @payload, @workspace, @origin_bytes);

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
DELETE FROM orchestrator.environments WHERE tenant_id = @tenant_id AND id = @id RETURNING workspace;

-- name: GetWorkspace :one
SELECT workspace FROM orchestrator.environments WHERE tenant_id = @tenant_id AND workspace_id = @workspace_id;

-- name: LockWorkspace :one
SELECT workspace FROM orchestrator.environments WHERE tenant_id = @tenant_id AND workspace_id = @workspace_id FOR NO KEY UPDATE;

-- name: ReplaceWorkspace :execrows
UPDATE orchestrator.environments SET generation = @generation, workspace = @workspace
WHERE tenant_id = @tenant_id AND workspace_id = @workspace_id AND generation = @previous_generation;

-- name: ListFamily :many
SELECT workspace FROM orchestrator.environments WHERE tenant_id = @tenant_id AND family_id = @family_id;
