-- name: LockAccount :exec
-- A purse need not be flushed: a commit that draws on it flushes it too, or fails if it was lost.
SELECT set_config('synchronous_commit', 'off', true), pg_advisory_xact_lock(hashtextextended(@account::text, 1));

-- name: ClosePurses :exec
-- One that a commit is drawing on stays open, and counts, until the next time.
DELETE FROM orchestrator.purses WHERE id IN (
    SELECT p.id FROM orchestrator.purses p
    WHERE p.id = ANY (@ids::uuid[]) OR p.opened_at < clock_timestamp() - make_interval(secs => @abandoned_seconds::float8)
    FOR UPDATE SKIP LOCKED);

-- name: InsertPurse :exec
INSERT INTO orchestrator.purses (id, tenant_id, root_id, tokens, nano_usd) VALUES (@id, @tenant_id, @root_id, @tokens, @nano_usd);

-- name: HoldPurse :exec
-- Fails if it has been closed, and otherwise keeps it open until the commit.
SELECT orchestrator.violate('fenced') WHERE NOT EXISTS (SELECT 1 FROM orchestrator.purses p WHERE p.id = @id FOR KEY SHARE);

-- name: PostSpend :exec
WITH of_tenant AS (
    INSERT INTO orchestrator.tenant_spend AS s (tenant_id, day, writer, tokens, nano_usd, reserved_tokens, reserved_nano_usd)
    VALUES (@tenant_id, (now() AT TIME ZONE 'UTC')::date, pg_backend_pid(), @tokens, @nano_usd, @reserved_tokens, @reserved_nano_usd)
    ON CONFLICT (tenant_id, day, writer) DO UPDATE
    SET tokens = s.tokens + excluded.tokens, nano_usd = s.nano_usd + excluded.nano_usd,
        reserved_tokens = s.reserved_tokens + excluded.reserved_tokens, reserved_nano_usd = s.reserved_nano_usd + excluded.reserved_nano_usd
)
INSERT INTO orchestrator.thread_spend AS s (tenant_id, root_id, thread_id, tokens, nano_usd, reserved_tokens, reserved_nano_usd)
SELECT @tenant_id, @root_id::uuid, @thread_id::uuid, @tokens, @nano_usd, @reserved_tokens, @reserved_nano_usd
-- An errand may outlive its root.
WHERE @root_id::uuid = @thread_id::uuid OR EXISTS (SELECT 1 FROM orchestrator.threads r WHERE r.tenant_id = @tenant_id AND r.id = @root_id::uuid FOR KEY SHARE)
ON CONFLICT (tenant_id, root_id, thread_id) DO UPDATE
SET tokens = s.tokens + excluded.tokens, nano_usd = s.nano_usd + excluded.nano_usd,
    reserved_tokens = s.reserved_tokens + excluded.reserved_tokens, reserved_nano_usd = s.reserved_nano_usd + excluded.reserved_nano_usd;

-- name: GetBalance :one
-- What is reserved counts in whichever period it comes to be settled in, so it has none.
WITH period AS (
    SELECT date_trunc(@period::text, now() AT TIME ZONE 'UTC')::date AS start
), posted AS (
    SELECT s.day >= period.start AS current, s.tokens, s.nano_usd, s.reserved_tokens, s.reserved_nano_usd
    FROM orchestrator.tenant_spend s, period WHERE s.tenant_id = @tenant_id::uuid AND @of_tenant::boolean
    UNION ALL
    SELECT true, s.tokens, s.nano_usd, s.reserved_tokens, s.reserved_nano_usd
    FROM orchestrator.thread_spend s WHERE s.tenant_id = @tenant_id::uuid AND s.root_id = @root_id::uuid
), open AS (
    SELECT p.tokens, p.nano_usd FROM orchestrator.purses p WHERE p.tenant_id = @tenant_id::uuid AND p.root_id = @root_id::uuid
)
SELECT (SELECT start::timestamp AT TIME ZONE 'UTC' FROM period)::timestamptz AS start,
       coalesce(sum(posted.tokens) FILTER (WHERE current), 0)::bigint AS tokens,
       coalesce(sum(posted.nano_usd) FILTER (WHERE current), 0)::bigint AS nano_usd,
       coalesce(sum(reserved_tokens), 0)::bigint AS reserved_tokens,
       coalesce(sum(reserved_nano_usd), 0)::bigint AS reserved_nano_usd,
       (SELECT least(coalesce(sum(open.tokens), 0), 1e18) FROM open)::bigint AS purse_tokens,
       (SELECT least(coalesce(sum(open.nano_usd), 0), 2e18) FROM open)::bigint AS purse_nano_usd
FROM posted;

-- name: MergePastSpend :exec
WITH merged AS (
    DELETE FROM orchestrator.tenant_spend s WHERE s.writer <> 0 AND s.day < (now() AT TIME ZONE 'UTC' - interval '1 hour')::date RETURNING *
)
INSERT INTO orchestrator.tenant_spend AS s (tenant_id, day, writer, tokens, nano_usd, reserved_tokens, reserved_nano_usd)
SELECT tenant_id, day, 0, sum(tokens), sum(nano_usd), sum(reserved_tokens), sum(reserved_nano_usd) FROM merged GROUP BY tenant_id, day
ON CONFLICT (tenant_id, day, writer) DO UPDATE
SET tokens = s.tokens + excluded.tokens, nano_usd = s.nano_usd + excluded.nano_usd,
    reserved_tokens = s.reserved_tokens + excluded.reserved_tokens, reserved_nano_usd = s.reserved_nano_usd + excluded.reserved_nano_usd;
