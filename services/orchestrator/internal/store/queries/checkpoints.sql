-- name: InsertCheckpoint :exec
INSERT INTO orchestrator.checkpoints (tenant_id, id, family_id, workspace_id, generation, thread_id, environment_id, position, seq, turn_seq, due_at)
VALUES (@tenant_id, @id, @family_id, @workspace_id, @generation, @thread_id, @environment_id, @position, @seq, @turn_seq,
        now() + make_interval(secs => @delay_seconds::float8));

-- name: CloseCheckpoint :exec
UPDATE orchestrator.checkpoints SET due_at = NULL, stored_bytes = greatest(stored_bytes, @stored_bytes::bigint) WHERE tenant_id = @tenant_id AND id = @id;

-- name: SettleCheckpoints :execrows
UPDATE orchestrator.checkpoints SET state = @state::text, due_at = CASE WHEN @state::text = 'stored' THEN due_at END
WHERE tenant_id = @tenant_id AND id = ANY (@ids::uuid[]) AND state = 'pending';

-- name: GetCheckpointState :one
SELECT state FROM orchestrator.checkpoints WHERE tenant_id = @tenant_id AND id = @id;

-- name: TakeDueCheckpoints :many
-- Those of threads that this node could write to. One whose executor stays away falls due ever more seldom.
UPDATE orchestrator.checkpoints SET due_at = now() + make_interval(secs => sqlc.arg(delay_seconds)::float8 * (1 + times_due / 4)), times_due = times_due + 1
WHERE (tenant_id, id) IN (
    SELECT c.tenant_id, c.id FROM orchestrator.checkpoints c
    WHERE c.due_at <= now() AND NOT EXISTS (
        SELECT 1 FROM orchestrator.threads t JOIN orchestrator.nodes n ON n.id = t.owner
        WHERE (t.tenant_id, t.id) = (c.tenant_id, c.thread_id) AND n.id <> @node
          AND n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8))
    ORDER BY c.due_at LIMIT @max_rows FOR UPDATE SKIP LOCKED)
RETURNING *;

-- name: ListRecoverableCheckpoints :many
-- Threads that share a workspace may commit its checkpoints in another order than they were captured in, hence several.
SELECT c.* FROM orchestrator.checkpoints c
WHERE c.tenant_id = @tenant_id AND c.family_id = @family_id AND c.workspace_id = @workspace_id AND c.generation = @generation
  AND (c.state = 'pending' OR c.id IN (
      SELECT s.id FROM orchestrator.checkpoints s
      WHERE s.tenant_id = @tenant_id AND s.family_id = @family_id AND s.workspace_id = @workspace_id AND s.generation = @generation
        AND s.state = 'stored'
      ORDER BY s.id DESC LIMIT 16));

-- name: GetLastStoredCheckpoint :one
SELECT * FROM orchestrator.checkpoints
WHERE tenant_id = @tenant_id AND family_id = @family_id AND workspace_id = @workspace_id AND generation = @generation
  AND thread_id = @thread_id AND state = 'stored'
ORDER BY seq DESC LIMIT 1;

-- name: GetCheckpointBefore :one
SELECT * FROM orchestrator.checkpoints
WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND position = @position AND seq > @after_seq AND seq <= @through_seq
ORDER BY seq DESC, id DESC LIMIT 1;

-- name: ListCheckpointsOfWorkspaces :many
SELECT workspace_id, id FROM orchestrator.checkpoints
WHERE tenant_id = @tenant_id AND family_id = @family_id AND workspace_id = ANY (@workspace_ids::uuid[]) AND state <> 'lost';

-- name: DeleteCheckpointsOfFamily :exec
DELETE FROM orchestrator.checkpoints WHERE tenant_id = @tenant_id AND family_id = @family_id;
