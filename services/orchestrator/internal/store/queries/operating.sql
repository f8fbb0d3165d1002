-- name: ListOrchestrators :many
-- One that has started again at the same address takes its predecessor's place.
SELECT n.id, n.address, (n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8))::boolean AS live,
       (SELECT count(*) FROM orchestrator.threads t WHERE t.owner = n.id AND t.busy AND NOT t.parked) AS turns
FROM orchestrator.nodes n
WHERE n.renewed_at > now() - interval '1 hour'
  AND NOT EXISTS (SELECT 1 FROM orchestrator.nodes later WHERE later.address = n.address AND later.renewed_at > n.renewed_at)
ORDER BY n.id;

-- name: ListRunningThreads :many
SELECT sqlc.embed(t), EXISTS (
    SELECT 1 FROM orchestrator.nodes n WHERE n.id = t.owner AND n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8)) AS attended
FROM orchestrator.threads t
WHERE t.busy AND (NOT t.parked OR @parked_too::boolean) AND t.updated_at <= @unchanged_since
  AND t.tenant_id = coalesce(sqlc.narg(tenant_id), t.tenant_id) AND t.id > @after_id
ORDER BY t.id LIMIT @max_rows;

-- name: CountOutbox :one
SELECT count(*) FROM orchestrator.outbox;
