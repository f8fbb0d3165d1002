-- name: InsertReceipt :exec
INSERT INTO orchestrator.receipts (tenant_id, key, digest, response) VALUES (@tenant_id, @key, @digest, @response);

-- name: GetReceipt :one
SELECT digest, response FROM orchestrator.receipts WHERE tenant_id = @tenant_id AND key = @key;

-- name: DeleteOldReceipts :exec
DELETE FROM orchestrator.receipts WHERE created_at < now() - make_interval(secs => @age_seconds::float8);

-- name: TakeFacts :many
DELETE FROM orchestrator.outbox
WHERE turn_id IN (SELECT o.turn_id FROM orchestrator.outbox o ORDER BY o.turn_id LIMIT @max_rows FOR UPDATE SKIP LOCKED)
RETURNING turn_id, tenant_id, payload;

-- name: InsertLeftovers :exec
INSERT INTO orchestrator.leftovers (id, tenant_id, thread_id, executor_id, payload, due_at)
VALUES (@id, @tenant_id, @thread_id, @executor_id, @payload, now() + make_interval(secs => @delay_seconds::float8));

-- name: DeleteLeftovers :execrows
DELETE FROM orchestrator.leftovers WHERE id = @id;

-- name: KeepLeftovers :exec
-- Fails once somebody may have begun to remove them.
WITH kept AS (
    DELETE FROM orchestrator.leftovers l WHERE l.id = @id AND l.due_at > clock_timestamp() RETURNING l.id
)
SELECT orchestrator.violate('reserved') WHERE NOT EXISTS (SELECT 1 FROM kept);

-- name: CondemnLeftovers :execrows
UPDATE orchestrator.leftovers SET due_at = now() WHERE id = @id;

-- name: ListDueLeftovers :many
SELECT * FROM orchestrator.leftovers
WHERE due_at <= now() AND (executor_id IS NULL OR executor_id = ANY (@executor_ids::uuid[]))
ORDER BY due_at LIMIT @max_rows;

-- name: DeleteUnreachableLeftovers :exec
DELETE FROM orchestrator.leftovers WHERE executor_id IS NOT NULL AND due_at < now() - interval '30 days';
