-- The agent graph. A thread cannot be deleted while it has children.
CREATE TABLE orchestrator.sub_agents (
    tenant_id uuid NOT NULL,
    thread_id uuid NOT NULL,
    parent_id uuid NOT NULL,
    root_id   uuid NOT NULL,
    path      text COLLATE "C" NOT NULL,
    call_id   text NOT NULL,
    payload   bytea NOT NULL, -- spindle.v1.SubAgent
    PRIMARY KEY (tenant_id, thread_id),
    UNIQUE (tenant_id, root_id, path),
    UNIQUE (tenant_id, parent_id, call_id),
    FOREIGN KEY (tenant_id, thread_id) REFERENCES orchestrator.threads ON DELETE CASCADE,
    CONSTRAINT has_children FOREIGN KEY (tenant_id, parent_id) REFERENCES orchestrator.threads
);

-- Changes that wait for their thread's writer. One that has been made keeps its row, so that it cannot be posted again.
CREATE TABLE orchestrator.letters (
    tenant_id uuid NOT NULL,
    thread_id uuid NOT NULL,
    id        uuid NOT NULL,
    position  bigint GENERATED ALWAYS AS IDENTITY,
    is_task   boolean NOT NULL,
    payload   bytea, -- spindle.stored.v1.Letter, or NULL once it is delivered.
    PRIMARY KEY (tenant_id, thread_id, id),
    FOREIGN KEY (tenant_id, thread_id) REFERENCES orchestrator.threads ON DELETE CASCADE
);
CREATE INDEX letters_undelivered ON orchestrator.letters (tenant_id, thread_id, position) WHERE payload IS NOT NULL;

-- Waits for a process, each of which some node has its executor answer.
CREATE TABLE orchestrator.watches (
    tenant_id uuid NOT NULL,
    thread_id uuid NOT NULL,
    wait_id   uuid NOT NULL,
    internal  boolean NOT NULL,
    watcher   uuid,
    PRIMARY KEY (tenant_id, thread_id, wait_id),
    FOREIGN KEY (tenant_id, thread_id) REFERENCES orchestrator.threads ON DELETE CASCADE
);
