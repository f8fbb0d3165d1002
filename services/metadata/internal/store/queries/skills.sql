-- name: LockTenantForSkills :one
-- Writers take turns, so that the limits hold.
SELECT id FROM metadata.tenants WHERE id = @tenant_id FOR NO KEY UPDATE;

-- name: MeasureOtherSkills :one
SELECT count(*) AS skills, coalesce(sum(size), 0)::bigint AS size
FROM metadata.skills WHERE tenant_id = @tenant_id AND name <> @name;

-- name: PutSkill :exec
INSERT INTO metadata.skills (tenant_id, name, sha256, size, summary, files)
VALUES (@tenant_id, @name, @sha256, @size, @summary, @files)
ON CONFLICT (tenant_id, name) DO UPDATE
SET sha256 = excluded.sha256, size = excluded.size, summary = excluded.summary, files = excluded.files;

-- name: GetSkill :one
SELECT summary, files FROM metadata.skills WHERE tenant_id = @tenant_id AND name = @name;

-- name: GetSkillsVersion :one
SELECT encode(sha256(convert_to(coalesce(string_agg(kept.mark, ' ' ORDER BY kept.mark), ''), 'UTF8')), 'hex')::text
FROM (SELECT s.name || s.sha256 AS mark FROM metadata.skills s WHERE s.tenant_id = @tenant_id
    UNION ALL SELECT p.digest FROM metadata.plugins p WHERE p.tenant_id = @tenant_id) kept;

-- name: ListSkills :many
SELECT summary FROM metadata.skills WHERE tenant_id = @tenant_id ORDER BY name;

-- name: DeleteSkill :one
DELETE FROM metadata.skills WHERE tenant_id = @tenant_id AND name = @name RETURNING name;
