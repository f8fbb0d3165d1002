-- name: LockTree :exec
-- Whatever sets one of a tree's agents to work takes its turn here, so that the count of those at work holds.
SELECT pg_advisory_xact_lock(hashtextextended(@root_id::text, 2));

-- name: LockParent :one
-- It is neither archived nor deleted until its new child is there to follow it.
SELECT state FROM orchestrator.threads WHERE tenant_id = @tenant_id AND id = @thread_id FOR SHARE;

-- name: CountTree :one
-- An agent is at work from the moment that a task is posted to it.
SELECT count(*) AS agents,
       count(*) FILTER (WHERE a.thread_id <> @except_id AND (t.busy OR EXISTS (
           SELECT 1 FROM orchestrator.letters l
           WHERE (l.tenant_id, l.thread_id) = (a.tenant_id, a.thread_id) AND l.payload IS NOT NULL AND l.is_task))) AS at_work,
       count(*) FILTER (WHERE a.path = @path) AS of_path
FROM orchestrator.sub_agents a JOIN orchestrator.threads t ON (t.tenant_id, t.id) = (a.tenant_id, a.thread_id)
WHERE a.tenant_id = @tenant_id AND a.root_id = @root_id;

-- name: InsertSubAgent :exec
WITH blobs AS (
    INSERT INTO orchestrator.blob_refs (tenant_id, thread_id, sha256)
    SELECT r.tenant_id, @thread_id::uuid, r.sha256 FROM orchestrator.blob_refs r
    WHERE r.tenant_id = @tenant_id::uuid AND r.thread_id = @parent_id::uuid
    ON CONFLICT DO NOTHING
)
INSERT INTO orchestrator.sub_agents (tenant_id, thread_id, parent_id, root_id, path, call_id, payload)
VALUES (@tenant_id::uuid, @thread_id::uuid, @parent_id::uuid, @root_id, @path, @call_id, @payload);

-- name: GetSpawnOfCall :one
SELECT thread_id, payload FROM orchestrator.sub_agents WHERE tenant_id = @tenant_id AND parent_id = @parent_id AND call_id = @call_id;

-- name: ListSubAgents :many
-- Those of a tree that have one of the ids or the path, or a path that starts with the prefix.
SELECT a.thread_id, a.payload, t.state, e.payload AS last_turn,
       (t.busy OR EXISTS (
           SELECT 1 FROM orchestrator.letters l
           WHERE (l.tenant_id, l.thread_id) = (a.tenant_id, a.thread_id) AND l.payload IS NOT NULL AND l.is_task))::boolean AS at_work
FROM orchestrator.sub_agents a
JOIN orchestrator.threads t ON (t.tenant_id, t.id) = (a.tenant_id, a.thread_id)
LEFT JOIN orchestrator.turns u ON (u.tenant_id, u.thread_id, u.id) = (t.tenant_id, t.id, nullif(t.last_turn_id, '')::uuid)
LEFT JOIN orchestrator.events e ON (e.tenant_id, e.thread_id, e.seq) = (u.tenant_id, u.thread_id, u.last_seq)
WHERE a.tenant_id = @tenant_id AND a.root_id = @root_id
  AND (a.thread_id = ANY (@thread_ids::uuid[]) OR a.path = @path OR @prefix::text <> '' AND starts_with(a.path, @prefix::text))
ORDER BY a.path;

-- name: ListChildren :many
SELECT thread_id FROM orchestrator.sub_agents WHERE tenant_id = @tenant_id AND parent_id = @parent_id;

-- name: ListLeaves :many
-- The descendants of a thread that have no children themselves.
WITH RECURSIVE below AS (
    SELECT a.thread_id FROM orchestrator.sub_agents a WHERE a.tenant_id = @tenant_id AND a.parent_id = @thread_id
    UNION ALL
    SELECT a.thread_id FROM orchestrator.sub_agents a JOIN below ON a.parent_id = below.thread_id WHERE a.tenant_id = @tenant_id
)
SELECT below.thread_id FROM below
WHERE NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents c WHERE c.tenant_id = @tenant_id AND c.parent_id = below.thread_id);
