-- name: RenewLease :one
INSERT INTO orchestrator.nodes AS n (id, address, renewed_at, steady_since) VALUES (@node, @address, now(), now())
ON CONFLICT (id) DO UPDATE
SET renewed_at = now(),
    steady_since = CASE WHEN n.renewed_at < now() - make_interval(secs => @lease_seconds::float8) THEN now() ELSE n.steady_since END
RETURNING (steady_since > now() - 2 * make_interval(secs => @lease_seconds::float8))::boolean AS lapsed_lately;

-- name: ResignLease :exec
DELETE FROM orchestrator.nodes WHERE id = @node;

-- name: DeleteLongDeadNodes :exec
DELETE FROM orchestrator.nodes WHERE renewed_at < now() - interval '7 days';

-- name: ClaimThread :one
-- A thread is free if no node has it, or this one does. It is taken from an owner
-- whose lease has lapsed only by a node whose own has held for a whole period:
-- after an outage of Postgres, every owner gets that long to come back.
WITH found AS (
    SELECT t.tenant_id, t.id, t.owner, t.epoch, n.renewed_at, n.address
    FROM orchestrator.threads t LEFT JOIN orchestrator.nodes n ON n.id = t.owner
    WHERE t.tenant_id = @tenant_id AND t.id = @thread_id AND t.internal = @internal
), claimed AS (
    UPDATE orchestrator.threads t SET owner = @node::uuid, epoch = t.epoch + 1
    FROM found
    WHERE (t.tenant_id, t.id, t.epoch) = (found.tenant_id, found.id, found.epoch)
      AND (found.renewed_at IS NULL OR found.owner = @node::uuid OR (
          found.renewed_at < now() - make_interval(secs => @lease_seconds::float8)
          AND EXISTS (
              SELECT 1 FROM orchestrator.nodes me
              WHERE me.id = @node::uuid
                AND me.steady_since <= now() - make_interval(secs => @lease_seconds::float8)
                AND me.renewed_at >= now() - make_interval(secs => @lease_seconds::float8))))
    RETURNING t.epoch, t.last_seq, t.busy
)
SELECT claimed.epoch, claimed.last_seq, claimed.busy, found.renewed_at AS last_owner_seen, found.address AS owner_address
FROM found LEFT JOIN claimed ON true;

-- name: ReleaseThread :exec
UPDATE orchestrator.threads SET owner = NULL WHERE tenant_id = @tenant_id AND id = @thread_id AND epoch = @epoch;

-- name: ListUnattendedThreads :many
-- Threads in mid-turn that no other live node owns.
SELECT t.tenant_id, t.id, t.internal
FROM orchestrator.threads t LEFT JOIN orchestrator.nodes n ON n.id = t.owner
WHERE t.busy AND NOT t.parked AND (n.id IS NULL OR n.id = @node OR n.renewed_at < now() - make_interval(secs => @lease_seconds::float8));
