package metadata

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/sealing"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

// Records is what `spindle bootstrap` needs of the service's database. It works whether or not the service is running, and with no key.
type Records struct{ store *store.Store }

// OpenRecords brings the schema up to date.
func OpenRecords(ctx context.Context, postgresURL string) (Records, error) {
	opened, err := store.Open(ctx, postgresURL)
	return Records{opened}, err
}

// Close ends its connections.
func (r Records) Close() { r.store.Close() }

// SetOperatorKey does what Config.OperatorKey does, and reports whether the key works.
func (r Records) SetOperatorKey(ctx context.Context, key string) (bool, error) {
	return r.store.SetOperatorKey(ctx, key, false)
}

// UnreadableSecrets counts the secrets that the service could not read with a Config.EncryptionKey.
func (r Records) UnreadableSecrets(ctx context.Context, encryptionKey string) (count int64, _ error) {
	ring, err := sealing.Parse(encryptionKey)
	if err != nil {
		return 0, err
	}
	keys, err := r.store.Vault(ring).Keys(ctx)
	for _, key := range keys {
		if key.GetState() == spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_LOST {
			count += key.GetSecrets()
		}
	}
	return count, err
}
