-- name: InsertFacts :exec
-- One order for all writers keeps overlapping batches from deadlocking.
INSERT INTO metadata.facts (turn_id, tenant_id, thread_id, start_time, end_time, payload)
SELECT unnest(@turn_ids::uuid[]), unnest(@tenant_ids::uuid[]), unnest(@thread_ids::uuid[]),
       unnest(@start_times::timestamptz[]), unnest(@end_times::timestamptz[]), unnest(@payloads::bytea[])
ORDER BY 1
ON CONFLICT (turn_id) DO NOTHING;

-- name: GetFact :one
SELECT payload FROM metadata.facts WHERE tenant_id = @tenant_id AND turn_id = @turn_id;

-- name: ListTenantFacts :many
SELECT payload FROM metadata.facts
WHERE tenant_id = @tenant_id AND (start_time, turn_id) < (@before_time::timestamptz, @before_turn::uuid)
ORDER BY start_time DESC, turn_id DESC
LIMIT @row_limit;

-- name: ListThreadFacts :many
SELECT payload FROM metadata.facts
WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND (start_time, turn_id) < (@before_time::timestamptz, @before_turn::uuid)
ORDER BY start_time DESC, turn_id DESC
LIMIT @row_limit;
