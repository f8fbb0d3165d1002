-- name: DeleteReceiptsMentioning :exec
DELETE FROM orchestrator.receipts WHERE tenant_id = @tenant_id AND position(@mention::bytea IN response) > 0;

-- name: ListIdleThreads :many
-- Each half has an index of its own. A parent goes after its sub-agents.
SELECT idle.id, idle.internal FROM (SELECT unnest(@states::smallint[]) AS state) wanted, LATERAL (
    SELECT t.id, t.internal FROM orchestrator.threads t
    WHERE t.tenant_id = @tenant_id AND t.state = wanted.state AND NOT t.ephemeral AND NOT t.busy
      AND t.updated_at < now() - make_interval(secs => @idle_seconds::float8)
      AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.parent_id) = (t.tenant_id, t.id))
    ORDER BY t.updated_at LIMIT @max_rows::integer
) idle
UNION ALL
(SELECT t.id, t.internal FROM orchestrator.threads t
 WHERE t.tenant_id = @tenant_id AND t.ephemeral AND NOT t.busy AND t.updated_at < now() - make_interval(secs => @idle_seconds::float8)
   AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.parent_id) = (t.tenant_id, t.id))
 ORDER BY t.updated_at LIMIT @max_rows::integer);
