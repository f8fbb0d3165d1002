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

-- name: ListThreads :many
SELECT t.* FROM orchestrator.threads t
WHERE t.tenant_id = @tenant_id AND t.id < @before_id AND t.state = ANY (@states::smallint[]) AND NOT t.internal AND NOT t.ephemeral
  AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.thread_id) = (t.tenant_id, t.id))
  AND position(@search::bytea IN t.search_text) > 0
ORDER BY t.id DESC LIMIT @max_rows;

-- name: ListLabelledThreads :many
SELECT t.* FROM orchestrator.thread_labels leading_label
JOIN orchestrator.threads t ON (t.tenant_id, t.id) = (leading_label.tenant_id, leading_label.thread_id)
WHERE leading_label.tenant_id = @tenant_id AND leading_label.label = @first_label AND leading_label.thread_id < @before_id
  AND t.state = ANY (@states::smallint[]) AND NOT t.internal AND NOT t.ephemeral
  AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.thread_id) = (t.tenant_id, t.id))
  AND position(@search::bytea IN t.search_text) > 0
  AND @other_labels::bytea[] <@ ARRAY(
      SELECT l.label FROM orchestrator.thread_labels l WHERE (l.tenant_id, l.thread_id) = (t.tenant_id, t.id))
ORDER BY leading_label.thread_id DESC LIMIT @max_rows;

-- name: ListThreadsByUpdate :many
SELECT t.* FROM orchestrator.threads t
WHERE t.tenant_id = @tenant_id AND (t.updated_at, t.id) < (@before_time::timestamptz, @before_id::uuid)
  AND t.state = ANY (@states::smallint[]) AND NOT t.internal AND NOT t.ephemeral
  AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.thread_id) = (t.tenant_id, t.id))
  AND position(@search::bytea IN t.search_text) > 0
  AND @labels::bytea[] <@ ARRAY(
      SELECT l.label FROM orchestrator.thread_labels l WHERE (l.tenant_id, l.thread_id) = (t.tenant_id, t.id))
ORDER BY t.updated_at DESC, t.id DESC LIMIT @max_rows;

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
