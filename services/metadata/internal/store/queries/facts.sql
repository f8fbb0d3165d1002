-- name: InsertFacts :exec
-- One order for all writers keeps overlapping batches from deadlocking.
INSERT INTO metadata.facts (turn_id, tenant_id, thread_id, start_time, end_time, payload)
SELECT turn_id, tenant_id, thread_id, start_time, end_time, payload FROM (
    SELECT unnest(@turn_ids::uuid[]) AS turn_id, unnest(@tenant_ids::uuid[]) AS tenant_id, unnest(@thread_ids::uuid[]) AS thread_id,
           unnest(@start_times::timestamptz[]) AS start_time, unnest(@end_times::timestamptz[]) AS end_time, unnest(@payloads::bytea[]) AS payload
) arrived
WHERE NOT EXISTS (SELECT FROM metadata.deleted_tenants d WHERE d.id = arrived.tenant_id)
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
