package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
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
	sum := sha256.Sum256(data)
	params := db.PutBlobParams{TenantID: b.key.Tenant, ThreadID: b.key.ID, Sha256: hex.EncodeToString(sum[:]), Data: data}
	if data == nil {
		params.Data = []byte{} // Nil would be NULL.
	}
	return params.Sha256, b.store.persist(ctx, "store blob", func(ctx context.Context) error {
		for {
			// The constraint fails if the blob's last user is deleted just as this one arrives.
			if err := b.store.queries.PutBlob(ctx, params); !violates(err, "blob_refs_tenant_id_sha256_fkey") {
				return err
			}
		}
	})
}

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
