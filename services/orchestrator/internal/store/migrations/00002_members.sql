-- The last announcement of each sampler and executor.
CREATE TABLE orchestrator.members (
    id          uuid PRIMARY KEY,
    incarnation text NOT NULL,
    version     bigint NOT NULL,
    payload     bytea NOT NULL, -- spindle.v1.Member
    heard_at    timestamptz NOT NULL,
    forget_at   timestamptz NOT NULL
) WITH (fillfactor = 50);
