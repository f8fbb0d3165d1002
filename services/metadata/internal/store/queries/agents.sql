-- name: LockAgent :one
-- The update locks the row, so changes to one agent take turns.
INSERT INTO metadata.agents (tenant_id, name) VALUES (@tenant_id, @name)
ON CONFLICT (tenant_id, name) DO UPDATE SET name = excluded.name
RETURNING deleted_by;

-- name: InsertAgentVersion :one
WITH agent AS (
    UPDATE metadata.agents a SET last_version = a.last_version + 1 WHERE a.tenant_id = @tenant_id AND a.name = @name
    RETURNING a.tenant_id, a.name, a.last_version
)
INSERT INTO metadata.agent_versions (tenant_id, name, version, description, spec)
SELECT agent.tenant_id, agent.name, agent.last_version, @description, @spec FROM agent
RETURNING *;

-- name: GetAgent :one
SELECT * FROM metadata.agent_versions
WHERE tenant_id = @tenant_id AND name = @name AND (version = @version OR @version = 0)
ORDER BY version DESC LIMIT 1;

-- name: ListAgents :many
SELECT v.name, v.version, v.description, v.create_time FROM metadata.agents a
JOIN metadata.agent_versions v ON (v.tenant_id, v.name, v.version) = (a.tenant_id, a.name, a.last_version)
WHERE a.tenant_id = @tenant_id AND a.name > @after ORDER BY a.name LIMIT @max_rows;

-- name: ListAgentVersions :many
SELECT name, version, description, create_time FROM metadata.agent_versions
WHERE tenant_id = @tenant_id AND name = @name AND version < @before ORDER BY version DESC LIMIT @max_rows;

-- name: DeleteAgent :execrows
WITH agent AS (
    UPDATE metadata.agents a SET deleted_by = @request_id WHERE a.tenant_id = @tenant_id AND a.name = @name
)
DELETE FROM metadata.agent_versions v WHERE v.tenant_id = @tenant_id AND v.name = @name;
