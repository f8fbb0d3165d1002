-- name: InsertMemory :execrows
INSERT INTO orchestrator.memories (tenant_id, id, agent, kind, title, body, thread_id)
VALUES (@tenant_id, @id, @agent, @kind, @title, @body, @thread_id) ON CONFLICT DO NOTHING;

-- name: GetMemory :one
SELECT * FROM orchestrator.memories WHERE tenant_id = @tenant_id AND id = @id;

-- name: ListMemories :many
SELECT * FROM orchestrator.memories
WHERE tenant_id = @tenant_id AND id < @before_id AND (@kind::smallint = 0 OR kind = @kind::smallint)
ORDER BY id DESC LIMIT @max_rows;

-- name: ListAgentMemories :many
-- An agent has few. The sub-select keeps the planner from walking all the tenant's in order instead.
SELECT m.* FROM orchestrator.memories m WHERE m.tenant_id = @tenant_id AND m.id = ANY (ARRAY(
    SELECT own.id FROM (
        SELECT a.id FROM orchestrator.memories a
        WHERE a.tenant_id = @tenant_id AND a.agent = @agent AND a.id < @before_id AND (@kind::smallint = 0 OR a.kind = @kind::smallint) OFFSET 0
    ) own
    ORDER BY own.id DESC LIMIT @max_rows))
ORDER BY m.id DESC;

-- name: TouchMemory :exec
UPDATE orchestrator.memories SET used_at = now() WHERE tenant_id = @tenant_id AND id = @id;

-- name: DeleteMemory :exec
DELETE FROM orchestrator.memories WHERE tenant_id = @tenant_id AND id = @id;

-- name: DeleteMemoriesOfKinds :execrows
DELETE FROM orchestrator.memories WHERE tenant_id = @tenant_id AND agent = @agent AND kind = ANY (@kinds::smallint[]);

-- name: PruneNotes :exec
DELETE FROM orchestrator.memories m
WHERE m.tenant_id = @tenant_id AND m.agent = @agent AND m.kind = 1 AND m.id NOT IN (
    SELECT k.id FROM orchestrator.memories k
    WHERE k.tenant_id = @tenant_id AND k.agent = @agent AND k.kind = 1 AND k.used_at > now() - make_interval(days => @unused_days::integer)
    ORDER BY k.used_at DESC LIMIT @most::integer);

-- name: EnrolTurn :exec
INSERT INTO orchestrator.memory_jobs AS j (tenant_id, agent, thread_id, turn_ids, plan, due_at)
VALUES (@tenant_id, @agent, @thread_id, ARRAY[@turn_id::uuid], @plan, now() + make_interval(secs => @delay_seconds::float8))
ON CONFLICT (tenant_id, agent, thread_id) DO UPDATE
SET turn_ids = (excluded.turn_ids || array_remove(j.turn_ids, @turn_id::uuid))[:@most_turns::integer],
    plan = excluded.plan, due_at = excluded.due_at, run_id = excluded.run_id, failures = 0;

-- name: RequestMerge :exec
INSERT INTO orchestrator.memory_jobs AS j (tenant_id, agent, thread_id, turn_ids, plan, due_at)
VALUES (@tenant_id, @agent, '00000000-0000-0000-0000-000000000000', '{}', @plan, now() + make_interval(secs => @delay_seconds::float8))
ON CONFLICT (tenant_id, agent, thread_id) DO UPDATE SET plan = excluded.plan, due_at = least(j.due_at, excluded.due_at), again = j.started;

-- name: RestartMerge :exec
UPDATE orchestrator.memory_jobs SET run_id = gen_random_uuid(), failures = 0, started = false, again = false, due_at = now()
WHERE tenant_id = @tenant_id AND agent = @agent AND thread_id = '00000000-0000-0000-0000-000000000000';

-- name: TakeMemoryJobs :many
-- Each stays due, a little later. A tenant has only some under way at once.
UPDATE orchestrator.memory_jobs j SET due_at = now() + make_interval(secs => @pause_seconds::float8), started = true
FROM (
    SELECT d.tenant_id, d.agent, d.thread_id FROM orchestrator.memory_jobs d
    WHERE d.due_at <= now() AND d.run_id IN (
        SELECT r.run_id FROM (
            SELECT a.run_id, row_number() OVER (PARTITION BY a.tenant_id ORDER BY a.started DESC, a.due_at) AS place
            FROM orchestrator.memory_jobs a WHERE a.due_at <= now() + make_interval(secs => @pause_seconds::float8)
        ) r WHERE r.place <= @most_per_tenant::integer)
    ORDER BY d.due_at LIMIT @max_rows FOR UPDATE SKIP LOCKED
) due
WHERE (j.tenant_id, j.agent, j.thread_id) = (due.tenant_id, due.agent, due.thread_id)
RETURNING j.tenant_id, j.agent, j.thread_id, j.turn_ids, j.plan, j.run_id, j.failures;

-- name: PostponeMemoryJob :exec
UPDATE orchestrator.memory_jobs
SET run_id = gen_random_uuid(), failures = @failures, started = false, again = false, due_at = now() + make_interval(secs => @delay_seconds::float8)
WHERE tenant_id = @tenant_id AND agent = @agent AND thread_id = @thread_id AND run_id = @run_id;

-- name: EndExtraction :execrows
DELETE FROM orchestrator.memory_jobs WHERE tenant_id = @tenant_id AND agent = @agent AND thread_id = @thread_id AND run_id = @run_id;

-- name: EndMerge :execrows
UPDATE orchestrator.memory_jobs
SET run_id = gen_random_uuid(), failures = 0, started = false, again = false,
    due_at = CASE WHEN again THEN now() + make_interval(secs => @delay_seconds::float8) END
WHERE tenant_id = @tenant_id AND agent = @agent AND thread_id = '00000000-0000-0000-0000-000000000000' AND run_id = @run_id;

-- name: DeleteMemoryJobs :exec
DELETE FROM orchestrator.memory_jobs WHERE tenant_id = @tenant_id AND agent = @agent;
