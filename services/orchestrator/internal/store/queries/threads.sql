-- name: InsertThread :exec
WITH thread AS (
    INSERT INTO orchestrator.threads (tenant_id, id, internal, ephemeral, caller_key, owner, epoch, last_seq)
    VALUES (@tenant_id, @thread_id, @internal, @ephemeral, @caller_key, @owner::uuid, @epoch, @last_seq)
    RETURNING tenant_id, id
), labels AS (
    INSERT INTO orchestrator.thread_labels (tenant_id, thread_id, label)
    SELECT thread.tenant_id, thread.id, unnest(@labels::bytea[]) FROM thread
)
INSERT INTO orchestrator.thread_environments (tenant_id, thread_id, position, environment_id)
SELECT thread.tenant_id, thread.id, generate_subscripts(@environment_ids::text[], 1), unnest(@environment_ids::text[])
FROM thread;

-- name: GetThread :one
SELECT * FROM orchestrator.threads WHERE tenant_id = @tenant_id AND id = @thread_id AND internal = @internal;

-- name: GetThreadByCallerKey :one
SELECT * FROM orchestrator.threads WHERE tenant_id = @tenant_id AND caller_key = @caller_key;

-- name: ListExpiredThreads :many
-- A parent goes after its sub-agents.
SELECT t.tenant_id, t.id, t.internal FROM orchestrator.threads t
WHERE t.ephemeral AND NOT t.busy AND t.updated_at < now() - make_interval(secs => @age_seconds::float8)
  AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.parent_id) = (t.tenant_id, t.id))
ORDER BY t.updated_at LIMIT @max_rows;

-- name: DeleteThread :execrows
DELETE FROM orchestrator.threads WHERE tenant_id = @tenant_id AND id = @thread_id AND epoch = @epoch;

-- name: DeleteThreadEnvironments :many
DELETE FROM orchestrator.environments WHERE tenant_id = @tenant_id AND thread_id = @thread_id::uuid RETURNING workspace;

-- name: ListHeads :many
SELECT t.tenant_id, t.id, t.internal, t.epoch, t.last_seq, t.busy FROM orchestrator.threads t
WHERE (t.tenant_id, t.id) IN (SELECT unnest(@tenant_ids::uuid[]), unnest(@thread_ids::uuid[]));
