-- What each tenant has spent, and has reserved, by the day in UTC on which that was posted. Only sums
-- mean anything. Each connection has rows of its own, so that no two commits ever wait for each other here.
CREATE TABLE orchestrator.tenant_spend (
    tenant_id         uuid NOT NULL,
    day               date NOT NULL,
    writer            integer NOT NULL, -- The connection's process, or zero once a past day's rows are merged.
    tokens            bigint NOT NULL,
    nano_usd          bigint NOT NULL,
    reserved_tokens   bigint NOT NULL,
    reserved_nano_usd bigint NOT NULL,
    PRIMARY KEY (tenant_id, day, writer)
) WITH (fillfactor = 20);

-- What each thread has spent, kept for as long as the root thread whose budget pays for it.
CREATE TABLE orchestrator.thread_spend (
    tenant_id         uuid NOT NULL,
    root_id           uuid NOT NULL,
    thread_id         uuid NOT NULL,
    tokens            bigint NOT NULL,
    nano_usd          bigint NOT NULL,
    reserved_tokens   bigint NOT NULL,
    reserved_nano_usd bigint NOT NULL,
    PRIMARY KEY (tenant_id, root_id, thread_id),
    FOREIGN KEY (tenant_id, root_id) REFERENCES orchestrator.threads ON DELETE CASCADE
) WITH (fillfactor = 70);

-- A part of a budget from which one node may reserve without asking.
CREATE TABLE orchestrator.purses (
    id        uuid PRIMARY KEY,
    tenant_id uuid NOT NULL,
    root_id   uuid NOT NULL, -- Zero for the tenant's own budget.
    tokens    bigint NOT NULL,
    nano_usd  bigint NOT NULL,
    opened_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX purses_by_account ON orchestrator.purses (tenant_id, root_id);

ALTER TABLE orchestrator.threads
    ADD COLUMN log_bytes bigint NOT NULL DEFAULT 0,
    -- Its turn waits for a place among the tenant's running ones.
    ADD COLUMN queued boolean NOT NULL DEFAULT false,
    -- When the first of its questions expires.
    ADD COLUMN question_due_at timestamptz;
CREATE INDEX threads_by_question_due ON orchestrator.threads (question_due_at) WHERE question_due_at IS NOT NULL;

UPDATE orchestrator.threads t SET log_bytes = (
    SELECT coalesce(sum(octet_length(e.payload)), 0) FROM orchestrator.events e WHERE (e.tenant_id, e.thread_id) = (t.tenant_id, t.id));

-- What it added to the object store.
ALTER TABLE orchestrator.checkpoints ADD COLUMN stored_bytes bigint NOT NULL DEFAULT 0;

-- What the files that it started with take there. All of a family have the same.
ALTER TABLE orchestrator.environments ADD COLUMN origin_bytes bigint NOT NULL DEFAULT 0;
