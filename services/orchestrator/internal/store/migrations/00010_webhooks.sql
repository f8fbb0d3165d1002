-- An event is committed with an empty webhook. That row is then replaced by one for each webhook that takes the event.
CREATE TABLE orchestrator.deliveries (
    tenant_id  uuid NOT NULL,
    webhook    text COLLATE "C" NOT NULL,
    event_id   uuid NOT NULL, -- Of version 7, and so in the order of time.
    event_type text NOT NULL,
    thread_id  uuid NOT NULL,
    payload    bytea, -- spindle.v1.WebhookEvent, or NULL once it is delivered.
    attempts   integer NOT NULL DEFAULT 0,
    outcome    text NOT NULL DEFAULT '',
    -- When to try next, or when an attempt under way counts as lost. NULL once it is delivered or given up.
    due_at     timestamptz DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, webhook, event_id)
);
CREATE INDEX deliveries_due ON orchestrator.deliveries (tenant_id, webhook, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_by_age ON orchestrator.deliveries (created_at);
