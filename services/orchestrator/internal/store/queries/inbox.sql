-- name: ListBusyThreads :many
-- Each branch has a partial index. OFFSET keeps the planner from walking all of the tenant's threads in order instead.
SELECT t.* FROM orchestrator.threads t
WHERE t.tenant_id = @tenant_id AND t.id IN (
    SELECT busy.id FROM (
        (SELECT p.id FROM orchestrator.threads p WHERE p.parked AND p.tenant_id = @tenant_id AND p.id > @after_id ORDER BY p.id LIMIT @max_rows)
        UNION ALL
        SELECT running.id FROM (SELECT r.tenant_id, r.id FROM orchestrator.threads r WHERE r.busy AND NOT r.parked OFFSET 0) running
        WHERE running.tenant_id = @tenant_id AND running.id > @after_id
    ) busy
    ORDER BY busy.id LIMIT @max_rows
)
ORDER BY t.id;
