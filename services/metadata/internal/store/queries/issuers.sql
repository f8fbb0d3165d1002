-- name: LockIssuers :exec
LOCK TABLE metadata.issuers IN SHARE ROW EXCLUSIVE MODE;

-- name: InsertIssuer :exec
INSERT INTO metadata.issuers (name, url, spec) VALUES (@name, @url, @spec);

-- name: InsertClaimRule :execrows
INSERT INTO metadata.claim_rules (issuer, position, tenant_id, rule)
SELECT @issuer, @position, t.id, @rule FROM metadata.tenants t WHERE t.name = @tenant;

-- name: ListIssuers :many
SELECT * FROM metadata.issuers ORDER BY name;

-- name: ListClaimRules :many
SELECT * FROM metadata.claim_rules ORDER BY issuer, position;

-- name: DeleteIssuer :execrows
DELETE FROM metadata.issuers WHERE name = @name;
