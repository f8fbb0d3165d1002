-- name: InsertLetter :exec
-- One to a thread that is gone comes to nothing.
INSERT INTO orchestrator.letters (tenant_id, thread_id, id, is_task, payload)
SELECT t.tenant_id, t.id, @id, @is_task, @payload FROM orchestrator.threads t
WHERE t.tenant_id = @tenant_id AND t.id = @thread_id FOR KEY SHARE
ON CONFLICT DO NOTHING;

-- name: HasLetter :one
SELECT EXISTS (SELECT 1 FROM orchestrator.letters WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND id = @id);

-- name: ListLetters :many
SELECT id, payload FROM orchestrator.letters
WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND payload IS NOT NULL ORDER BY position LIMIT @max_rows;

-- name: MarkDelivered :execrows
UPDATE orchestrator.letters SET payload = NULL
WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND id = ANY (@ids::uuid[]) AND payload IS NOT NULL;

-- name: ListAddressees :many
-- Those that this node could write to.
SELECT t.tenant_id, t.id, t.internal FROM orchestrator.threads t LEFT JOIN orchestrator.nodes n ON n.id = t.owner
WHERE (t.tenant_id, t.id) IN (SELECT l.tenant_id, l.thread_id FROM orchestrator.letters l WHERE l.payload IS NOT NULL)
  AND (n.id IS NULL OR n.id = @node OR n.renewed_at < now() - make_interval(secs => @lease_seconds::float8))
LIMIT @max_rows;

-- name: InsertWatch :exec
INSERT INTO orchestrator.watches (tenant_id, thread_id, wait_id, internal) VALUES (@tenant_id, @thread_id, @wait_id, @internal)
ON CONFLICT DO NOTHING;

-- name: TakeWatches :many
-- Returns all of this node's, with those that no live node had.
WITH taken AS (
    UPDATE orchestrator.watches w SET watcher = @node::uuid
    WHERE w.watcher IS DISTINCT FROM @node::uuid AND NOT EXISTS (
        SELECT 1 FROM orchestrator.nodes n WHERE n.id = w.watcher AND n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8))
    RETURNING w.tenant_id, w.thread_id, w.wait_id, w.internal
)
SELECT taken.tenant_id, taken.thread_id, taken.wait_id, taken.internal FROM taken
UNION
SELECT h.tenant_id, h.thread_id, h.wait_id, h.internal FROM orchestrator.watches h WHERE h.watcher = @node::uuid;

-- name: DeleteWatch :exec
DELETE FROM orchestrator.watches WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND wait_id = @wait_id;
