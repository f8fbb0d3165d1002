-- name: ListLiveNodes :many
-- As for a thread, a lapsed lease counts as ended only once the asker's own has held for a whole period.
SELECT n.id, n.address FROM orchestrator.nodes n, orchestrator.nodes me
WHERE me.id = @node AND (n.id = me.id OR n.address <> me.address AND (
    n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8)
    OR n.renewed_at >= now() - interval '10 minutes' AND (
        me.steady_since > now() - make_interval(secs => @lease_seconds::float8)
        OR me.renewed_at < now() - make_interval(secs => @lease_seconds::float8))))
ORDER BY n.steady_since, n.id;

-- name: MeasureStorage :one
SELECT (
    (SELECT coalesce(sum(t.log_bytes), 0) FROM orchestrator.threads t WHERE t.tenant_id = @tenant_id)
    + (SELECT coalesce(sum(octet_length(b.data)), 0) FROM orchestrator.blobs b WHERE b.tenant_id = @tenant_id)
    + (SELECT coalesce(sum(c.stored_bytes), 0) FROM orchestrator.checkpoints c WHERE c.tenant_id = @tenant_id)
    + (SELECT coalesce(sum(family.bytes), 0) FROM (
          SELECT max(v.origin_bytes) AS bytes FROM orchestrator.environments v WHERE v.tenant_id = @tenant_id GROUP BY v.family_id) family)
    -- What forks keep of deleted threads.
    + (SELECT coalesce(sum(octet_length(e.payload)), 0) FROM orchestrator.events e
       WHERE e.tenant_id = @tenant_id AND e.thread_id = ANY (ARRAY(
           SELECT DISTINCT a.ancestor_id FROM orchestrator.thread_ancestors a
           WHERE a.tenant_id = @tenant_id
             AND NOT EXISTS (SELECT 1 FROM orchestrator.threads h WHERE (h.tenant_id, h.id) = (a.tenant_id, a.ancestor_id)))))
)::bigint;

-- name: CountTurns :one
SELECT count(*) FILTER (WHERE NOT t.queued) AS running, count(*) FILTER (WHERE t.queued) AS queued,
       coalesce(sum((SELECT count(*) FROM orchestrator.thread_environments s WHERE (s.tenant_id, s.thread_id) = (t.tenant_id, t.id)))
                FILTER (WHERE NOT t.queued), 0)::bigint AS sandboxes
FROM orchestrator.threads t WHERE t.tenant_id = @tenant_id AND t.busy AND NOT t.parked;

-- name: ListThreadsWithQuestionsDue :many
-- Those that this node could write to.
SELECT t.tenant_id, t.id, t.internal FROM orchestrator.threads t LEFT JOIN orchestrator.nodes n ON n.id = t.owner
WHERE t.question_due_at <= now() AND (n.id IS NULL OR n.id = @node OR n.renewed_at < now() - make_interval(secs => @lease_seconds::float8))
ORDER BY t.question_due_at LIMIT @max_rows;
