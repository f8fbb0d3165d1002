package store

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Blobs is a thread's share of its tenant's large payloads, each stored once, by
// hash. Both methods go on through an outage until their context ends.
type Blobs struct {
	store *Store
	key   thread.Key
}

// Blobs returns a thread's blobs.
func (s *Store) Blobs(key thread.Key) Blobs { return Blobs{store: s, key: key} }

// Put stores data and returns its SHA-256, in hexadecimal.
func (b Blobs) Put(ctx context.Context, data []byte) (string, error) {
	blob := thread.NewBlob(data)
	return blob.SHA256, b.store.persist(ctx, "store blob", func(ctx context.Context) error {
		return b.store.queries.PutBlob(ctx, encodeBlob(b.key, blob))
	})
}

func encodeBlob(key thread.Key, blob thread.Blob) db.PutBlobParams {
	if blob.Data == nil {
		blob.Data = []byte{} // Nil would be NULL.
	}
	return db.PutBlobParams{TenantID: key.Tenant, ThreadID: key.ID, Sha256: blob.SHA256, Data: blob.Data}
}

// lostRaceForBlob reports whether a blob's last user was deleted just as another arrived, who need only try again.
func lostRaceForBlob(err error) bool { return violates(err, "blob_refs_tenant_id_sha256_fkey") }

// Get returns a blob that this thread has stored.
func (b Blobs) Get(ctx context.Context, hash string) (data []byte, err error) {
	err = b.store.persist(ctx, "read blob", func(ctx context.Context) error {
		data, err = b.store.queries.GetBlob(ctx, db.GetBlobParams{TenantID: b.key.Tenant, ThreadID: b.key.ID, Sha256: hash})
		return err
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, fault.NotFound("blob", hash)
	}
	return data, err
}
