-- Whatever a user or a model wrote is bytea: text and jsonb cannot hold U+0000.

CREATE SCHEMA orchestrator;

-- One lease for each orchestrator process. A node that stops cleanly removes its row.
CREATE TABLE orchestrator.nodes (
    id           uuid PRIMARY KEY,
    address      text NOT NULL, -- Where other nodes reach its API.
    renewed_at   timestamptz NOT NULL,
    -- Since when the lease has not lapsed.
    steady_since timestamptz NOT NULL
);

-- The owner, the epoch and last_seq fence the log. The rest is folded from it, for lists.
CREATE TABLE orchestrator.threads (
    tenant_id    uuid NOT NULL,
    id           uuid NOT NULL,
    internal     boolean NOT NULL,
    ephemeral    boolean NOT NULL,
    caller_key   bytea,
    owner        uuid,
    epoch        bigint NOT NULL,
    last_seq     bigint NOT NULL,
    state        smallint NOT NULL DEFAULT 0,
    busy         boolean NOT NULL DEFAULT false,
    parked       boolean NOT NULL DEFAULT false,
    last_turn_id text NOT NULL DEFAULT '',
    updated_at   timestamptz NOT NULL DEFAULT now(),
    summary      bytea NOT NULL DEFAULT '', -- spindle.v1.Thread
    search_text  bytea NOT NULL DEFAULT '',
    PRIMARY KEY (tenant_id, id)
) WITH (fillfactor = 70);
CREATE UNIQUE INDEX threads_by_caller_key ON orchestrator.threads (tenant_id, caller_key) WHERE caller_key IS NOT NULL;
CREATE INDEX threads_busy ON orchestrator.threads (owner) WHERE busy AND NOT parked;
CREATE INDEX threads_by_update ON orchestrator.threads (tenant_id, updated_at, id) WHERE NOT ephemeral;
CREATE INDEX threads_ephemeral ON orchestrator.threads (updated_at) WHERE ephemeral;

-- A fork's log is its ancestors', each up to through_seq, and then its own.
-- An ancestor's events outlive its row for as long as one of these names them.
CREATE TABLE orchestrator.thread_ancestors (
    tenant_id   uuid NOT NULL,
    thread_id   uuid NOT NULL,
    ancestor_id uuid NOT NULL,
    through_seq bigint NOT NULL,
    PRIMARY KEY (tenant_id, thread_id, through_seq),
    FOREIGN KEY (tenant_id, thread_id) REFERENCES orchestrator.threads ON DELETE CASCADE
);
CREATE INDEX thread_ancestors_by_ancestor ON orchestrator.thread_ancestors (tenant_id, ancestor_id, through_seq);

CREATE TABLE orchestrator.thread_labels (
    tenant_id uuid NOT NULL,
    thread_id uuid NOT NULL,
    label     bytea NOT NULL, -- name=value
    PRIMARY KEY (tenant_id, thread_id, label),
    FOREIGN KEY (tenant_id, thread_id) REFERENCES orchestrator.threads ON DELETE CASCADE
);
CREATE INDEX thread_labels_by_label ON orchestrator.thread_labels (tenant_id, label, thread_id);

-- Events and turns are written only under their thread's row lock, and deleted
-- with it, so they do without the cost of a foreign key.
CREATE TABLE orchestrator.events (
    tenant_id    uuid NOT NULL,
    thread_id    uuid NOT NULL,
    seq          bigint NOT NULL,
    item_turn_id uuid, -- Set if the event completes an item.
    payload      bytea NOT NULL, -- spindle.v1.Event
    PRIMARY KEY (tenant_id, thread_id, seq)
);

-- Points at the first and the newest of the events that queue, start and end a turn.
CREATE TABLE orchestrator.turns (
    tenant_id uuid NOT NULL,
    thread_id uuid NOT NULL,
    id        uuid NOT NULL,
    first_seq bigint NOT NULL,
    last_seq  bigint NOT NULL,
    PRIMARY KEY (tenant_id, thread_id, id)
) WITH (fillfactor = 90);
CREATE INDEX turns_in_order ON orchestrator.turns (tenant_id, thread_id, first_seq);

-- The event at seq drops those after through_seq from the history.
CREATE TABLE orchestrator.reverts (
    tenant_id   uuid NOT NULL,
    thread_id   uuid NOT NULL,
    seq         bigint NOT NULL,
    through_seq bigint NOT NULL,
    PRIMARY KEY (tenant_id, thread_id, seq)
);

CREATE TABLE orchestrator.snapshots (
    tenant_id uuid NOT NULL,
    thread_id uuid NOT NULL,
    seq       bigint NOT NULL,
    version   integer NOT NULL,
    payload   bytea NOT NULL, -- spindle.stored.v1.Snapshot
    PRIMARY KEY (tenant_id, thread_id, seq)
);

CREATE TABLE orchestrator.blobs (
    tenant_id uuid NOT NULL,
    sha256    text NOT NULL,
    data      bytea NOT NULL,
    PRIMARY KEY (tenant_id, sha256)
);

-- A thread's first attachments are stored before its row is.
CREATE TABLE orchestrator.blob_refs (
    tenant_id uuid NOT NULL,
    thread_id uuid NOT NULL,
    sha256    text NOT NULL,
    PRIMARY KEY (tenant_id, thread_id, sha256),
    FOREIGN KEY (tenant_id, sha256) REFERENCES orchestrator.blobs
);
CREATE INDEX blob_refs_by_blob ON orchestrator.blob_refs (tenant_id, sha256);

CREATE TABLE orchestrator.environments (
    tenant_id    uuid NOT NULL,
    id           text COLLATE "C" NOT NULL,
    thread_id    uuid, -- Set if it belongs to that thread.
    workspace_id uuid NOT NULL,
    family_id    uuid NOT NULL,
    generation   bigint NOT NULL,
    payload      bytea NOT NULL, -- spindle.v1.Environment
    workspace    bytea NOT NULL, -- spindle.stored.v1.Workspace
    PRIMARY KEY (tenant_id, id),
    UNIQUE (tenant_id, workspace_id)
);
CREATE INDEX environments_by_family ON orchestrator.environments (tenant_id, family_id);
CREATE INDEX environments_by_thread ON orchestrator.environments (tenant_id, thread_id);

CREATE TABLE orchestrator.thread_environments (
    tenant_id      uuid NOT NULL,
    thread_id      uuid NOT NULL,
    position       integer NOT NULL,
    environment_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant_id, thread_id, position),
    FOREIGN KEY (tenant_id, thread_id) REFERENCES orchestrator.threads ON DELETE CASCADE,
    CONSTRAINT environment_selected FOREIGN KEY (tenant_id, environment_id) REFERENCES orchestrator.environments
);
CREATE INDEX thread_environments_by_environment ON orchestrator.thread_environments (tenant_id, environment_id);

-- A checkpoint stays for as long as its workspace does, or a fork has its place in the log.
CREATE TABLE orchestrator.checkpoints (
    tenant_id      uuid NOT NULL,
    id             uuid NOT NULL,
    family_id      uuid NOT NULL,
    workspace_id   uuid NOT NULL,
    generation     bigint NOT NULL,
    thread_id      uuid NOT NULL,
    environment_id text NOT NULL,
    position       integer NOT NULL,
    seq            bigint NOT NULL,
    turn_seq       bigint NOT NULL,
    state          text NOT NULL DEFAULT 'pending' CHECK (state IN ('pending', 'stored', 'lost')),
    -- When to ask after it again. NULL once the log has named it, or never will.
    due_at         timestamptz,
    times_due      integer NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant_id, id)
);
CREATE INDEX checkpoints_by_workspace ON orchestrator.checkpoints (tenant_id, family_id, workspace_id, generation, id);
CREATE INDEX checkpoints_in_order ON orchestrator.checkpoints (tenant_id, thread_id, position, seq);
CREATE INDEX checkpoints_due ON orchestrator.checkpoints (due_at) WHERE due_at IS NOT NULL;

CREATE TABLE orchestrator.receipts (
    tenant_id  uuid NOT NULL,
    key        bytea NOT NULL,
    digest     bytea NOT NULL,
    response   bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, key)
);
CREATE INDEX receipts_by_age ON orchestrator.receipts (created_at);

CREATE TABLE orchestrator.outbox (
    turn_id   uuid PRIMARY KEY,
    tenant_id uuid NOT NULL,
    payload   bytea NOT NULL -- spindle.v1.TurnFact
);

-- What a deleted thread or environment, a move, or a creation that never finished, has left elsewhere.
CREATE TABLE orchestrator.leftovers (
    id          uuid PRIMARY KEY,
    tenant_id   uuid NOT NULL,
    thread_id   uuid,
    executor_id uuid, -- Set if they are on that executor alone.
    payload     bytea NOT NULL, -- spindle.stored.v1.Leftovers
    due_at      timestamptz NOT NULL
);
CREATE INDEX leftovers_by_executor ON orchestrator.leftovers (executor_id, due_at);
