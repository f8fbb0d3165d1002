-- name: PutBlob :exec
WITH blob AS (
    INSERT INTO orchestrator.blobs (tenant_id, sha256, data) VALUES (@tenant_id, @sha256, @data) ON CONFLICT DO NOTHING
)
INSERT INTO orchestrator.blob_refs (tenant_id, thread_id, sha256) VALUES (@tenant_id, @thread_id, @sha256) ON CONFLICT DO NOTHING;

-- name: GetBlob :one
SELECT b.data FROM orchestrator.blob_refs r JOIN orchestrator.blobs b USING (tenant_id, sha256)
WHERE r.tenant_id = @tenant_id AND r.thread_id = @thread_id AND r.sha256 = @sha256;

-- name: DeleteBlobRefs :many
-- The blobs stay locked, so that of two threads deleted at once, the second sees that it is the last.
WITH refs AS (
    DELETE FROM orchestrator.blob_refs r WHERE r.tenant_id = @tenant_id AND r.thread_id = @thread_id RETURNING r.sha256
)
SELECT b.sha256 FROM orchestrator.blobs b
WHERE b.tenant_id = @tenant_id AND b.sha256 IN (SELECT refs.sha256 FROM refs)
ORDER BY b.sha256 FOR UPDATE;

-- name: DeleteUnusedBlobs :exec
DELETE FROM orchestrator.blobs b
WHERE b.tenant_id = @tenant_id AND b.sha256 = ANY (@sha256s::text[])
  AND NOT EXISTS (SELECT 1 FROM orchestrator.blob_refs r WHERE (r.tenant_id, r.sha256) = (b.tenant_id, b.sha256));
