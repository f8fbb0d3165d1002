-- name: PutAuditEntry :exec
-- One that is committed with its change replaces whatever the node that took the request has made of a caller who gave up.
INSERT INTO orchestrator.audit AS a (id, tenant_id, shelf, final, terms, payload) VALUES (@id, @tenant_id, @shelf, @final, @terms, @payload)
ON CONFLICT (id) DO UPDATE SET shelf = excluded.shelf, final = excluded.final, terms = excluded.terms, payload = excluded.payload
WHERE NOT a.final OR @witnessed::boolean;

-- name: ListTenantAudit :many
SELECT payload FROM orchestrator.audit
WHERE tenant_id = @tenant_id AND id >= @from_id AND id < @before_id AND terms @> @terms::text[]
ORDER BY id DESC LIMIT @max_rows;

-- name: ListWholeAudit :many
SELECT payload FROM orchestrator.audit
WHERE id >= @from_id AND id < @before_id AND terms @> @terms::text[]
ORDER BY id DESC LIMIT @max_rows;

-- name: DeleteOldAudit :execrows
DELETE FROM orchestrator.audit WHERE id IN (
    SELECT old.id FROM orchestrator.audit old WHERE old.id < @before_id ORDER BY old.id LIMIT @max_rows
);

-- name: TrimAuditShelf :execrows
DELETE FROM orchestrator.audit WHERE id IN (
    SELECT old.id FROM orchestrator.audit old WHERE old.tenant_id = @tenant_id AND old.shelf = @shelf
    ORDER BY old.id DESC OFFSET @kept LIMIT @max_rows
);
