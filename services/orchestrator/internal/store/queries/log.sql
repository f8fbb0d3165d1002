-- name: AppendToLog :exec
-- Fails unless the epoch is current and the log ends where the batch begins. Each array is behind a sub-select,
-- which hides its length from the planner: otherwise Postgres would plan the statement anew at every call.
WITH head AS (
    UPDATE orchestrator.threads t
    SET last_seq = @last_seq, state = @state, busy = @busy, parked = @parked, last_turn_id = @last_turn_id,
        updated_at = @updated_at, summary = coalesce(sqlc.narg(summary), t.summary),
        search_text = coalesce(sqlc.narg(search_text), t.search_text),
        queued = @queued, question_due_at = sqlc.narg(question_due_at), log_bytes = t.log_bytes + @added_bytes
    WHERE t.tenant_id = @tenant_id AND t.id = @thread_id AND t.epoch = @epoch AND t.last_seq = @after_seq
    RETURNING t.tenant_id, t.id
), new_events AS (
    INSERT INTO orchestrator.events (tenant_id, thread_id, seq, item_turn_id, payload)
    SELECT head.tenant_id, head.id,
           unnest((SELECT @seqs::bigint[])),
           nullif(unnest((SELECT @item_turn_ids::text[])), '')::uuid,
           unnest((SELECT @payloads::bytea[]))
    FROM head
)
SELECT orchestrator.violate('fenced') WHERE NOT EXISTS (SELECT 1 FROM head);

-- name: PointTurnAt :exec
INSERT INTO orchestrator.turns (tenant_id, thread_id, id, first_seq, last_seq) VALUES (@tenant_id, @thread_id, (@turn_id::text)::uuid, @seq, @seq)
ON CONFLICT (tenant_id, thread_id, id) DO UPDATE SET last_seq = excluded.last_seq;

-- name: InsertFact :exec
INSERT INTO orchestrator.outbox (tenant_id, turn_id, payload) VALUES (@tenant_id, (@turn_id::text)::uuid, @payload);

-- name: GetLogEnd :one
SELECT epoch, last_seq FROM orchestrator.threads WHERE tenant_id = @tenant_id AND id = @thread_id;

-- name: ReadEvents :many
-- This and the other paged reads stop after the row that reaches max_bytes.
SELECT payload FROM (
    SELECT seq, payload, sum(length(payload)) OVER (ORDER BY seq) - length(payload) AS bytes_before
    FROM orchestrator.events
    WHERE tenant_id = @tenant_id AND thread_id = @thread_id AND seq > @after_seq AND seq <= @through_seq
) page
WHERE bytes_before < @max_bytes::bigint
ORDER BY seq;

-- name: ListItemsForward :many
SELECT seq, payload, found FROM (
    SELECT seq, payload, count(*) OVER () AS found,
           sum(length(payload)) OVER (ORDER BY seq) - length(payload) AS bytes_before
    FROM (
        SELECT e.seq, e.payload FROM orchestrator.events e
        WHERE e.tenant_id = @tenant_id AND e.thread_id = @thread_id AND e.seq > @above AND e.seq < @below
          AND e.item_turn_id = coalesce(sqlc.narg(turn_id), e.item_turn_id)
        ORDER BY e.seq LIMIT @max_rows
    ) candidates
) page
WHERE bytes_before < @max_bytes::bigint
ORDER BY seq;

-- name: ListItemsBackward :many
SELECT seq, payload, found FROM (
    SELECT seq, payload, count(*) OVER () AS found,
           sum(length(payload)) OVER (ORDER BY seq DESC) - length(payload) AS bytes_before
    FROM (
        SELECT e.seq, e.payload FROM orchestrator.events e
        WHERE e.tenant_id = @tenant_id AND e.thread_id = @thread_id AND e.seq > @above AND e.seq < @below
          AND e.item_turn_id = coalesce(sqlc.narg(turn_id), e.item_turn_id)
        ORDER BY e.seq DESC LIMIT @max_rows
    ) candidates
) page
WHERE bytes_before < @max_bytes::bigint
ORDER BY seq DESC;

-- name: GetTurn :one
SELECT t.first_seq, t.last_seq, e.payload
FROM orchestrator.turns t
JOIN orchestrator.events e ON (e.tenant_id, e.thread_id, e.seq) = (t.tenant_id, t.thread_id, t.last_seq)
WHERE t.tenant_id = @tenant_id AND t.thread_id = @thread_id AND t.id = @turn_id AND t.last_seq <= @through_seq;

-- name: ListTurnsForward :many
SELECT seq, payload, found FROM (
    SELECT seq, payload, count(*) OVER () AS found,
           sum(length(payload)) OVER (ORDER BY seq) - length(payload) AS bytes_before
    FROM (
        SELECT t.first_seq AS seq, e.payload
        FROM orchestrator.turns t
        JOIN orchestrator.events e ON (e.tenant_id, e.thread_id, e.seq) = (t.tenant_id, t.thread_id, t.last_seq)
        WHERE t.tenant_id = @tenant_id AND t.thread_id = @thread_id AND t.first_seq > @above AND t.first_seq < @below
          AND t.last_seq <= @through_seq
        ORDER BY t.first_seq LIMIT @max_rows
    ) candidates
) page
WHERE bytes_before < @max_bytes::bigint
ORDER BY seq;

-- name: ListTurnsBackward :many
SELECT seq, payload, found FROM (
    SELECT seq, payload, count(*) OVER () AS found,
           sum(length(payload)) OVER (ORDER BY seq DESC) - length(payload) AS bytes_before
    FROM (
        SELECT t.first_seq AS seq, e.payload
        FROM orchestrator.turns t
        JOIN orchestrator.events e ON (e.tenant_id, e.thread_id, e.seq) = (t.tenant_id, t.thread_id, t.last_seq)
        WHERE t.tenant_id = @tenant_id AND t.thread_id = @thread_id AND t.first_seq > @above AND t.first_seq < @below
          AND t.last_seq <= @through_seq
        ORDER BY t.first_seq DESC LIMIT @max_rows
    ) candidates
) page
WHERE bytes_before < @max_bytes::bigint
ORDER BY seq DESC;
