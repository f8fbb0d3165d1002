-- A prepared statement is planned without its arguments, so these leave the planner one way. A state is given as a range,
-- which only its own index has in order. A sub-select that ends in LIMIT or OFFSET cannot become a join over a whole table.
-- A limit behind a sub-select is taken for a tenth of the rows, so the planner never sorts them all to find the first.

-- name: ListThreads :many
-- This and the next look for the labels only among the first max_looked threads that pass the other filters.
SELECT t.* FROM orchestrator.threads t WHERE t.tenant_id = @tenant_id AND t.id = ANY (ARRAY(
    SELECT looked.id FROM (
        SELECT newest.id FROM (SELECT unnest(@states::smallint[]) AS state) wanted, LATERAL (
            SELECT c.id FROM orchestrator.threads c
            WHERE c.tenant_id = @tenant_id AND c.state::integer >= wanted.state AND (c.state::integer, c.id) < (wanted.state, @before_id::uuid)
              AND NOT c.internal AND NOT c.ephemeral AND position(@search::bytea IN c.search_text) > 0
              AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.thread_id) = (c.tenant_id, c.id))
            ORDER BY c.state::integer DESC, c.id DESC LIMIT (SELECT @max_looked::integer)
        ) newest
        ORDER BY newest.id DESC LIMIT (SELECT @max_looked::integer)
    ) looked
    WHERE cardinality(@labels::bytea[]) = 0 OR @labels::bytea[] <@ ARRAY(
        SELECT l.label FROM orchestrator.thread_labels l WHERE l.tenant_id = @tenant_id AND l.thread_id = looked.id)
    ORDER BY looked.id DESC LIMIT @max_rows))
ORDER BY t.id DESC;

-- name: ListThreadsByUpdate :many
SELECT t.* FROM orchestrator.threads t WHERE t.tenant_id = @tenant_id AND t.id = ANY (ARRAY(
    SELECT looked.id FROM (
        SELECT newest.id, newest.updated_at FROM (SELECT unnest(@states::smallint[]) AS state) wanted, LATERAL (
            SELECT c.id, c.updated_at FROM orchestrator.threads c
            WHERE c.tenant_id = @tenant_id AND c.state >= wanted.state
              AND (c.state, c.updated_at, c.id) < (wanted.state, @before_time::timestamptz, @before_id::uuid)
              AND NOT c.internal AND NOT c.ephemeral AND position(@search::bytea IN c.search_text) > 0
              AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.thread_id) = (c.tenant_id, c.id))
            ORDER BY c.state DESC, c.updated_at DESC, c.id DESC LIMIT (SELECT @max_looked::integer)
        ) newest
        ORDER BY newest.updated_at DESC, newest.id DESC LIMIT (SELECT @max_looked::integer)
    ) looked
    WHERE cardinality(@labels::bytea[]) = 0 OR @labels::bytea[] <@ ARRAY(
        SELECT l.label FROM orchestrator.thread_labels l WHERE l.tenant_id = @tenant_id AND l.thread_id = looked.id)
    ORDER BY looked.updated_at DESC, looked.id DESC LIMIT @max_rows))
ORDER BY t.updated_at DESC, t.id DESC;

-- name: WeighFilters :one
-- Returns the rarest label, how many threads have it, and how many are in the states. It counts to max_counted, for each state.
SELECT wanted.label::bytea AS label, (SELECT count(*) FROM (
    SELECT 1 FROM orchestrator.thread_labels l WHERE l.tenant_id = @tenant_id AND l.label = wanted.label
    ORDER BY l.thread_id LIMIT (SELECT @max_counted::integer)) counted
) AS labelled, (SELECT count(*) FROM (SELECT unnest(@states::smallint[]) AS state) asked, LATERAL (
    SELECT 1 FROM orchestrator.threads c
    WHERE c.tenant_id = @tenant_id AND c.state::integer >= asked.state AND (c.state::integer, c.id) < (asked.state, 'ffffffff-ffff-ffff-ffff-ffffffffffff'::uuid)
      AND NOT c.ephemeral
    ORDER BY c.state::integer DESC, c.id DESC LIMIT (SELECT @max_counted::integer)) counted
) AS in_states
FROM (SELECT unnest(@labels::bytea[]) AS label) wanted
ORDER BY 2 LIMIT 1;

-- name: ListLabelledThreads :many
SELECT t.* FROM orchestrator.threads t WHERE t.tenant_id = @tenant_id AND t.id = ANY (ARRAY(
    SELECT led.thread_id FROM orchestrator.thread_labels led
    WHERE led.tenant_id = @tenant_id AND led.label = @leading_label AND led.thread_id < @before_id AND EXISTS (
        SELECT 1 FROM orchestrator.threads c
        WHERE (c.tenant_id, c.id) = (led.tenant_id, led.thread_id) AND c.state = ANY (@states::smallint[])
          AND NOT c.internal AND NOT c.ephemeral AND position(@search::bytea IN c.search_text) > 0
          AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.thread_id) = (c.tenant_id, c.id))
          AND @labels::bytea[] <@ ARRAY(SELECT l.label FROM orchestrator.thread_labels l WHERE (l.tenant_id, l.thread_id) = (c.tenant_id, c.id))
        OFFSET 0)
    ORDER BY led.thread_id DESC LIMIT @max_rows))
ORDER BY t.id DESC;

-- name: ListLabelledThreadsByUpdate :many
-- It sorts all that have the leading label.
SELECT t.* FROM orchestrator.threads t WHERE t.tenant_id = @tenant_id AND t.id = ANY (ARRAY(
    SELECT found.id FROM (
        SELECT b.tenant_id, b.thread_id FROM orchestrator.thread_labels b WHERE b.tenant_id = @tenant_id AND b.label = @leading_label ORDER BY b.thread_id OFFSET 0
    ) led, LATERAL (
        SELECT c.id, c.updated_at FROM orchestrator.threads c
        WHERE (c.tenant_id, c.id) = (led.tenant_id, led.thread_id) AND c.state = ANY (@states::smallint[])
          AND NOT c.internal AND NOT c.ephemeral AND position(@search::bytea IN c.search_text) > 0
          AND NOT EXISTS (SELECT 1 FROM orchestrator.sub_agents a WHERE (a.tenant_id, a.thread_id) = (c.tenant_id, c.id))
          AND @labels::bytea[] <@ ARRAY(SELECT l.label FROM orchestrator.thread_labels l WHERE (l.tenant_id, l.thread_id) = (c.tenant_id, c.id))
        OFFSET 0
    ) found
    WHERE (found.updated_at, found.id) < (@before_time::timestamptz, @before_id::uuid)
    ORDER BY found.updated_at DESC, found.id DESC LIMIT @max_rows))
ORDER BY t.updated_at DESC, t.id DESC;
