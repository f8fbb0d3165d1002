CREATE INDEX facts_by_end ON metadata.facts (end_time, tenant_id);

-- The facts of each hour and of each day of UTC, summed up. Two rows may agree in all but `data`: they add up.
CREATE TABLE metadata.cells (
    hours      smallint NOT NULL, -- 1 or 24
    start_time timestamptz NOT NULL,
    tenant_id  uuid NOT NULL,
    facet      bytea NOT NULL,
    value      bytea NOT NULL,
    data       bytea NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX cells_by_facet ON metadata.cells (hours, facet, start_time, tenant_id);
CREATE INDEX cells_by_time ON metadata.cells (hours, start_time);
CREATE INDEX cells_by_tenant ON metadata.cells (tenant_id);

-- The hours and days whose cells lack some facts. Each commit adds rows of its own, so none waits for another,
-- and whoever sums an hour up removes only the rows of the commits that it sees.
CREATE TABLE metadata.stale_cells (
    hours      smallint NOT NULL,
    start_time timestamptz NOT NULL
);

CREATE FUNCTION metadata.mark_cells_stale() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO metadata.stale_cells SELECT DISTINCT 1, date_trunc('hour', end_time, 'UTC') FROM added;
    RETURN NULL;
END
$$;
CREATE TRIGGER mark_cells_stale AFTER INSERT ON metadata.facts REFERENCING NEW TABLE AS added
    FOR EACH STATEMENT EXECUTE FUNCTION metadata.mark_cells_stale();

INSERT INTO metadata.stale_cells SELECT DISTINCT 1, date_trunc('hour', end_time, 'UTC') FROM metadata.facts;
