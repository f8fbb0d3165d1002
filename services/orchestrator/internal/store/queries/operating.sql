-- name: ListOrchestrators :many
-- One that has started again at the same address takes its predecessor's place.
SELECT n.id, n.address, (n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8))::boolean AS live,
       (SELECT count(*) FROM orchestrator.threads t WHERE t.owner = n.id AND t.busy AND NOT t.parked) AS turns
FROM orchestrator.nodes n
WHERE n.renewed_at > now() - interval '1 hour'
  AND NOT EXISTS (SELECT 1 FROM orchestrator.nodes later WHERE later.address = n.address AND later.renewed_at > n.renewed_at)
ORDER BY n.id;

-- name: ListRunningThreads :many
-- Each branch has a partial index. OFFSET keeps the planner from walking all threads in order instead.
SELECT sqlc.embed(t), EXISTS (
    SELECT 1 FROM orchestrator.nodes n WHERE n.id = t.owner AND n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8)) AS attended
FROM orchestrator.threads t
WHERE (t.tenant_id, t.id) IN (
    SELECT busy.tenant_id, busy.id FROM (
        (SELECT p.tenant_id, p.id FROM orchestrator.threads p
         WHERE p.parked AND @parked_too::boolean AND p.updated_at <= @unchanged_since
           AND p.tenant_id = coalesce(sqlc.narg(tenant_id), p.tenant_id) AND p.id > @after_id
         ORDER BY p.id LIMIT @max_rows)
        UNION ALL
        SELECT running.tenant_id, running.id
        FROM (SELECT r.tenant_id, r.id, r.updated_at FROM orchestrator.threads r WHERE r.busy AND NOT r.parked OFFSET 0) running
        WHERE running.updated_at <= @unchanged_since AND running.tenant_id = coalesce(sqlc.narg(tenant_id), running.tenant_id) AND running.id > @after_id
    ) busy
    ORDER BY busy.id LIMIT @max_rows
)
ORDER BY t.id;

-- name: CountOutbox :one
SELECT count(*) FROM orchestrator.outbox;
