-- name: InsertDelivery :exec
INSERT INTO orchestrator.deliveries (tenant_id, webhook, event_id, event_type, thread_id, payload)
VALUES (@tenant_id, @webhook, @event_id, @event_type, @thread_id, @payload)
ON CONFLICT DO NOTHING;

-- name: ListDueLanes :many
-- It hops from the first row of one lane to that of the next, so a receiver's backlog costs nothing here.
WITH RECURSIVE lanes AS (
    (SELECT d.tenant_id, d.webhook, d.due_at FROM orchestrator.deliveries d WHERE d.due_at IS NOT NULL ORDER BY 1, 2, 3 LIMIT 1)
    UNION ALL
    SELECT following.tenant_id, following.webhook, following.due_at FROM lanes, LATERAL (
        SELECT d.tenant_id, d.webhook, d.due_at FROM orchestrator.deliveries d
        WHERE d.due_at IS NOT NULL AND (d.tenant_id, d.webhook) > (lanes.tenant_id, lanes.webhook) ORDER BY 1, 2, 3 LIMIT 1
    ) following
)
SELECT tenant_id, webhook FROM lanes WHERE due_at <= now();

-- name: ClaimDelivery :one
UPDATE orchestrator.deliveries d SET due_at = now() + make_interval(secs => @lease_seconds::float8)
WHERE d.tenant_id = @tenant_id AND d.webhook = @webhook AND d.event_id = (
    SELECT first.event_id FROM orchestrator.deliveries first WHERE first.tenant_id = @tenant_id AND first.webhook = @webhook AND first.due_at <= now()
    ORDER BY first.due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING d.event_id, d.attempts, d.payload;

-- name: SettleDelivery :exec
-- Nothing undoes a success.
UPDATE orchestrator.deliveries
SET attempts = @attempts, outcome = @outcome, payload = CASE WHEN NOT @delivered::boolean THEN payload END,
    due_at = CASE WHEN @again::boolean THEN now() + make_interval(secs => @delay_seconds::float8) END
WHERE tenant_id = @tenant_id AND webhook = @webhook AND event_id = @event_id AND payload IS NOT NULL;

-- name: DeleteDelivery :exec
DELETE FROM orchestrator.deliveries WHERE tenant_id = @tenant_id AND webhook = @webhook AND event_id = @event_id;

-- name: DeleteDeliveries :execrows
DELETE FROM orchestrator.deliveries WHERE ctid = ANY (ARRAY(
    SELECT d.ctid FROM orchestrator.deliveries d WHERE d.tenant_id = @tenant_id AND d.webhook = @webhook LIMIT @max_rows));

-- name: DeleteOldDeliveries :execrows
DELETE FROM orchestrator.deliveries WHERE ctid = ANY (ARRAY(
    SELECT d.ctid FROM orchestrator.deliveries d WHERE d.created_at < now() - make_interval(secs => @age_seconds::float8) LIMIT @max_rows));

-- name: HastenDeliveries :execrows
UPDATE orchestrator.deliveries SET due_at = now() WHERE tenant_id = @tenant_id AND webhook = @webhook AND payload IS NOT NULL;

-- name: ListDeliveries :many
SELECT event_id, event_type, thread_id, attempts, outcome, due_at, created_at, (payload IS NULL)::boolean AS delivered
FROM orchestrator.deliveries WHERE tenant_id = @tenant_id AND webhook = @webhook AND event_id < @before
ORDER BY event_id DESC LIMIT @max_rows;
