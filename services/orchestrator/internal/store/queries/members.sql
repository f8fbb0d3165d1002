-- name: PutMembers :exec
-- The order keeps two nodes from deadlocking.
INSERT INTO orchestrator.members AS m (id, incarnation, version, payload, heard_at, forget_at)
SELECT given.id, given.incarnation, given.version, given.payload, now(), now() + make_interval(secs => given.keep)
FROM (SELECT unnest(@ids::uuid[]) AS id, unnest(@incarnations::text[]) AS incarnation, unnest(@versions::bigint[]) AS version,
             unnest(@payloads::bytea[]) AS payload, unnest(@keep_seconds::float8[]) AS keep) given
ORDER BY given.id
ON CONFLICT (id) DO UPDATE
SET incarnation = excluded.incarnation, version = excluded.version, payload = excluded.payload,
    heard_at = excluded.heard_at, forget_at = excluded.forget_at
WHERE excluded.version > m.version
   OR (excluded.incarnation <> m.incarnation AND m.heard_at < now() - make_interval(secs => @succession_seconds::float8));

-- name: ListMembers :many
SELECT version, payload, drain, extract(epoch FROM now() - heard_at)::float8 AS age_seconds
FROM orchestrator.members
WHERE heard_at > now() - make_interval(secs => @within_seconds::float8) AND forget_at > now();

-- name: GetMemberSilence :one
-- Only the time counts in which an announcement could have been stored: since some node's lease has held.
SELECT extract(epoch FROM now() - greatest(
    (SELECT m.heard_at FROM orchestrator.members m WHERE m.id = @id),
    (SELECT coalesce(min(n.steady_since), now()) FROM orchestrator.nodes n
     WHERE n.renewed_at >= now() - make_interval(secs => @lease_seconds::float8))))::float8;

-- name: DrainMember :execrows
UPDATE orchestrator.members SET drain = @drain WHERE id = @id;

-- name: ForgetMembers :exec
DELETE FROM orchestrator.members WHERE forget_at <= now();

-- name: ListOtherNodes :many
SELECT DISTINCT address FROM orchestrator.nodes
WHERE id <> @node AND address <> @address AND renewed_at > now() - make_interval(secs => @within_seconds::float8);

-- name: ListOwners :many
SELECT t.tenant_id, t.id, t.internal, n.address FROM orchestrator.threads t JOIN orchestrator.nodes n ON n.id = t.owner
WHERE (t.tenant_id, t.id) IN (SELECT unnest(@tenant_ids::uuid[]), unnest(@thread_ids::uuid[])) AND n.address <> @address;
