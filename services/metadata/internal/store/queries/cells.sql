-- name: TryLockCells :one
SELECT pg_try_advisory_xact_lock(hashtext('metadata.cells'));

-- name: AwaitCells :exec
SELECT pg_advisory_xact_lock(hashtext('metadata.cells'));

-- name: ListStaleCells :many
SELECT DISTINCT hours, start_time FROM metadata.stale_cells ORDER BY start_time;

-- name: GetNextStaleCells :one
-- The first to have ended, so a day comes after its hours.
SELECT hours, start_time FROM metadata.stale_cells
WHERE start_time + make_interval(hours => hours) <= @ended_by::timestamptz
ORDER BY start_time + make_interval(hours => hours), hours LIMIT 1;

-- name: ClearCells :exec
WITH marks AS (
    DELETE FROM metadata.stale_cells s WHERE s.hours = @hours AND s.start_time = @start_time
)
DELETE FROM metadata.cells c WHERE c.hours = @hours AND c.start_time = @start_time;

-- name: MarkCellsStale :exec
INSERT INTO metadata.stale_cells (hours, start_time) VALUES (@hours, @start_time);

-- name: CountFacts :one
SELECT count(*) FROM (
    SELECT FROM metadata.facts
    WHERE end_time >= @since AND end_time < @until AND (sqlc.narg(tenant_id)::uuid IS NULL OR tenant_id = sqlc.narg(tenant_id)) LIMIT @at_most
) counted;

-- name: DeleteCellsOfDeletedTenant :execrows
DELETE FROM metadata.cells WHERE ctid = ANY (ARRAY(
    SELECT c.ctid FROM metadata.cells c JOIN metadata.deleted_tenants d ON d.id = c.tenant_id WHERE d.id = @id LIMIT 10000
));
