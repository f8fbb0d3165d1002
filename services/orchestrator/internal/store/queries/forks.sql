-- name: ListAncestors :many
SELECT ancestor_id, through_seq FROM orchestrator.thread_ancestors
WHERE tenant_id = @tenant_id AND thread_id = @thread_id ORDER BY through_seq;

-- name: LockFamily :exec
-- Forking and deleting take turns among the threads that share a root.
SELECT pg_advisory_xact_lock(hashtextextended(@root_id::text, 0));

-- name: InsertAncestors :exec
WITH blobs AS (
    INSERT INTO orchestrator.blob_refs (tenant_id, thread_id, sha256)
    SELECT r.tenant_id, @thread_id::uuid, r.sha256 FROM orchestrator.blob_refs r
    WHERE r.tenant_id = @tenant_id::uuid AND r.thread_id = @parent_id::uuid
    ON CONFLICT DO NOTHING
)
INSERT INTO orchestrator.thread_ancestors (tenant_id, thread_id, ancestor_id, through_seq)
SELECT @tenant_id::uuid, @thread_id::uuid, unnest(@ancestor_ids::uuid[]), unnest(@through_seqs::bigint[]);

-- name: TrimLog :exec
-- Removes as much of a deleted thread's log as no fork has.
WITH kept AS (
    SELECT coalesce(max(a.through_seq), 0) AS seq FROM orchestrator.thread_ancestors a
    WHERE a.tenant_id = @tenant_id AND a.ancestor_id = @thread_id
    HAVING NOT EXISTS (SELECT 1 FROM orchestrator.threads h WHERE h.tenant_id = @tenant_id AND h.id = @thread_id)
), events AS (
    DELETE FROM orchestrator.events e WHERE e.tenant_id = @tenant_id AND e.thread_id = @thread_id AND e.seq > (SELECT seq FROM kept)
)
DELETE FROM orchestrator.turns t WHERE t.tenant_id = @tenant_id AND t.thread_id = @thread_id AND t.last_seq > (SELECT seq FROM kept);
