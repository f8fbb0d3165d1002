-- name: AppendToLog :batchone
-- Writes nothing, and returns false, unless the epoch is current, the log ends where the batch begins and
-- its purses are open. Each array is behind a sub-select, which hides its length from the
-- planner: otherwise Postgres would plan the statement anew at every call.
WITH head AS (
    UPDATE orchestrator.threads t
    SET last_seq = @last_seq, state = @state, busy = @busy, parked = @parked, last_turn_id = @last_turn_id,
        updated_at = @updated_at, summary = coalesce(sqlc.narg(summary), t.summary),
        search_text = coalesce(sqlc.narg(search_text), t.search_text),
        queued = @queued, question_due_at = sqlc.narg(question_due_at), log_bytes = t.log_bytes + @added_bytes
    WHERE t.tenant_id = @tenant_id AND t.id = @thread_id AND t.epoch = @epoch AND t.last_seq = @after_seq
      AND ((SELECT @purses::bigint) = 0 OR @purses::bigint = (SELECT count(*) FROM (
          SELECT 1 FROM orchestrator.purses p WHERE p.id = ANY ((SELECT @purse_ids::uuid[])::uuid[]) FOR KEY SHARE) open))
    RETURNING t.tenant_id, t.id
), new_events AS (
    INSERT INTO orchestrator.events (tenant_id, thread_id, seq, item_turn_id, payload)
    SELECT head.tenant_id, head.id,
           unnest((SELECT @seqs::bigint[])),
           nullif(unnest((SELECT @item_turn_ids::text[])), '')::uuid,
           unnest((SELECT @payloads::bytea[]))
    FROM head
), new_turns AS (
    INSERT INTO orchestrator.turns (tenant_id, thread_id, id, first_seq, last_seq)
    SELECT head.tenant_id, head.id,
           unnest((SELECT @turn_ids::text[]))::uuid,
           unnest((SELECT @turn_first_seqs::bigint[])),
           unnest((SELECT @turn_last_seqs::bigint[]))
    FROM head
    ON CONFLICT (tenant_id, thread_id, id) DO UPDATE SET last_seq = excluded.last_seq
), new_facts AS (
    INSERT INTO orchestrator.outbox (tenant_id, turn_id, payload)
    SELECT head.tenant_id, unnest((SELECT @fact_ids::text[]))::uuid, unnest((SELECT @facts::bytea[]))
    FROM head
), new_receipt AS (
    INSERT INTO orchestrator.receipts (tenant_id, key, digest, response)
    SELECT head.tenant_id, @receipt_key::bytea, @receipt_digest::bytea, @receipt_response::bytea
    FROM head
    WHERE @receipt_key::bytea IS NOT NULL
), new_audit AS (
    -- It replaces whatever the node that took the request has made of a caller who gave up.
    INSERT INTO orchestrator.audit (id, tenant_id, shelf, final, terms, payload)
    SELECT @audit_id::uuid, head.tenant_id, @audit_shelf::smallint, true, (SELECT @audit_terms::text[]), @audit_payload::bytea
    FROM head
    WHERE (SELECT @audit_payload::bytea) IS NOT NULL
    ON CONFLICT (id) DO UPDATE SET shelf = excluded.shelf, final = true, terms = excluded.terms, payload = excluded.payload
), tenant_posting AS (
    INSERT INTO orchestrator.tenant_spend AS s (tenant_id, day, writer, tokens, nano_usd, reserved_tokens, reserved_nano_usd)
    SELECT head.tenant_id, (now() AT TIME ZONE 'UTC')::date, pg_backend_pid(),
           @tokens::bigint, @nano_usd::bigint, @reserved_tokens::bigint, @reserved_nano_usd::bigint
    FROM head WHERE (SELECT @posts::boolean)
    ON CONFLICT (tenant_id, day, writer) DO UPDATE
    SET tokens = s.tokens + excluded.tokens, nano_usd = s.nano_usd + excluded.nano_usd,
        reserved_tokens = s.reserved_tokens + excluded.reserved_tokens, reserved_nano_usd = s.reserved_nano_usd + excluded.reserved_nano_usd
), thread_posting AS (
    INSERT INTO orchestrator.thread_spend AS s (tenant_id, root_id, thread_id, tokens, nano_usd, reserved_tokens, reserved_nano_usd)
    SELECT head.tenant_id, @root_id::uuid, head.id, @tokens::bigint, @nano_usd::bigint, @reserved_tokens::bigint, @reserved_nano_usd::bigint
    FROM head WHERE (SELECT @posts::boolean)
    ON CONFLICT (tenant_id, root_id, thread_id) DO UPDATE
    SET tokens = s.tokens + excluded.tokens, nano_usd = s.nano_usd + excluded.nano_usd,
        reserved_tokens = s.reserved_tokens + excluded.reserved_tokens, reserved_nano_usd = s.reserved_nano_usd + excluded.reserved_nano_usd
)
SELECT EXISTS (SELECT 1 FROM head);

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
