CREATE TABLE orchestrator.memories (
    tenant_id  uuid NOT NULL,
    id         uuid NOT NULL,
    agent      text NOT NULL,
    kind       smallint NOT NULL, -- spindle.v1.MemoryKind
    title      bytea NOT NULL,
    body       bytea NOT NULL,
    thread_id  uuid,
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at    timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX memories_by_agent ON orchestrator.memories (tenant_id, agent, kind, id);

-- A job reads some turns of a thread or, if its thread_id is nil, merges an agent's notes.
CREATE TABLE orchestrator.memory_jobs (
    tenant_id uuid NOT NULL,
    agent     text NOT NULL,
    thread_id uuid NOT NULL,
    turn_ids  uuid[] NOT NULL,
    plan      bytea NOT NULL, -- spindle.stored.v1.MemoryPlan
    -- Names the one request to a model whose answer counts. Whatever outdates that request changes it.
    run_id    uuid NOT NULL DEFAULT gen_random_uuid(),
    failures  integer NOT NULL DEFAULT 0,
    -- For a merge: whether it may have read the notes, and whether more have come since.
    started   boolean NOT NULL DEFAULT false,
    again     boolean NOT NULL DEFAULT false,
    due_at    timestamptz, -- NULL for a merge that has nothing to do.
    PRIMARY KEY (tenant_id, agent, thread_id)
);
CREATE INDEX memory_jobs_due ON orchestrator.memory_jobs (due_at) WHERE due_at IS NOT NULL;
