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
), reverts AS (
    DELETE FROM orchestrator.reverts r WHERE r.tenant_id = @tenant_id AND r.thread_id = @thread_id AND r.seq > (SELECT seq FROM kept)
), snapshots AS (
    DELETE FROM orchestrator.snapshots s WHERE s.tenant_id = @tenant_id AND s.thread_id = @thread_id AND s.seq > (SELECT seq FROM kept)
), checkpoints AS (
    DELETE FROM orchestrator.checkpoints c WHERE c.tenant_id = @tenant_id AND c.thread_id = @thread_id AND c.seq > (SELECT seq FROM kept)
      AND NOT EXISTS (SELECT 1 FROM orchestrator.environments v WHERE (v.tenant_id, v.workspace_id) = (c.tenant_id, c.workspace_id))
)
DELETE FROM orchestrator.turns t WHERE t.tenant_id = @tenant_id AND t.thread_id = @thread_id AND t.last_seq > (SELECT seq FROM kept);

-- name: InsertRevert :exec
INSERT INTO orchestrator.reverts (tenant_id, thread_id, seq, through_seq) VALUES (@tenant_id, @thread_id, @seq, @through_seq);

-- name: ListReverts :many
SELECT thread_id, seq, through_seq FROM orchestrator.reverts
WHERE tenant_id = @tenant_id AND thread_id = ANY (@thread_ids::uuid[]) ORDER BY seq DESC;

-- name: InsertSnapshot :exec
-- The lock keeps it from outliving a thread that is being deleted.
INSERT INTO orchestrator.snapshots (tenant_id, thread_id, seq, version, payload)
SELECT t.tenant_id, t.id, @seq, @version, @payload FROM orchestrator.threads t
WHERE t.tenant_id = @tenant_id AND t.id = @thread_id FOR KEY SHARE
ON CONFLICT DO NOTHING;

-- name: GetSnapshot :one
SELECT payload FROM orchestrator.snapshots
WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND seq > @after_seq AND seq <= @through_seq AND version = @version
ORDER BY seq DESC LIMIT 1;
