-- name: InsertThread :exec
WITH thread AS (
    INSERT INTO orchestrator.threads (tenant_id, id, internal, caller_key, owner, epoch)
    VALUES (@tenant_id, @thread_id, @internal, @caller_key, @owner::uuid, @epoch)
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

-- name: ListThreads :many
SELECT * FROM orchestrator.threads
WHERE tenant_id = @tenant_id AND id < @before_id AND state = ANY (@states::smallint[]) AND NOT internal
ORDER BY id DESC LIMIT @max_rows;

-- name: ListLabelledThreads :many
SELECT t.* FROM orchestrator.thread_labels leading_label
JOIN orchestrator.threads t ON (t.tenant_id, t.id) = (leading_label.tenant_id, leading_label.thread_id)
WHERE leading_label.tenant_id = @tenant_id AND leading_label.label = @first_label AND leading_label.thread_id < @before_id
  AND t.state = ANY (@states::smallint[]) AND NOT t.internal
  AND @other_labels::bytea[] <@ ARRAY(
      SELECT l.label FROM orchestrator.thread_labels l WHERE (l.tenant_id, l.thread_id) = (t.tenant_id, t.id))
ORDER BY leading_label.thread_id DESC LIMIT @max_rows;

-- name: DeleteThread :execrows
DELETE FROM orchestrator.threads WHERE tenant_id = @tenant_id AND id = @thread_id AND epoch = @epoch;

-- name: DeleteThreadContents :many
-- A statement of its own, after DeleteThread, so that it sees the last append.
WITH events AS (
    DELETE FROM orchestrator.events e WHERE e.tenant_id = @tenant_id AND e.thread_id = @thread_id::uuid
), turns AS (
    DELETE FROM orchestrator.turns t WHERE t.tenant_id = @tenant_id AND t.thread_id = @thread_id::uuid
)
DELETE FROM orchestrator.environments n WHERE n.tenant_id = @tenant_id AND n.thread_id = @thread_id::uuid
RETURNING n.workspace_id;
