-- A list reads only the states that it asks for, however many threads are in the others.
-- The cast keeps the planner from taking either index for the other's order, and sorting a whole state.
CREATE INDEX threads_by_state ON orchestrator.threads (tenant_id, (state::integer), id) WHERE NOT ephemeral;
DROP INDEX orchestrator.threads_by_update;
CREATE INDEX threads_by_update ON orchestrator.threads (tenant_id, state, updated_at, id) WHERE NOT ephemeral;

-- For operators, who list all tenants' together.
CREATE INDEX threads_parked_anywhere ON orchestrator.threads (id) WHERE parked;
