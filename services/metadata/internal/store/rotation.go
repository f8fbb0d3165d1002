package store

import (
	"context"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// resealBatch keeps one call well within its deadline.
const resealBatch = 200

// Keys says how many secrets each key protects: the vault's own in their order, and then those that it lacks.
func (v Vault) Keys(ctx context.Context) (keys []*spindlev1.EncryptionKey, _ error) {
	for _, id := range v.keys.IDs() {
		keys = append(keys, &spindlev1.EncryptionKey{Id: id, State: spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_UNUSED})
	}
	counts, err := v.store.queries.CountSecretsByKey(ctx)
	for _, count := range counts {
		if i := slices.Index(v.keys.IDs(), count.KeyID); i >= 0 {
			keys[i].State, keys[i].Secrets = spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_NEEDED, count.Secrets
		} else {
			keys = append(keys, &spindlev1.EncryptionKey{Id: count.KeyID, State: spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_LOST, Secrets: count.Secrets})
		}
	}
	if len(v.keys.IDs()) > 0 {
		keys[0].State = spindlev1.EncryptionKeyState_ENCRYPTION_KEY_STATE_CURRENT
	}
	return keys, err
}

// Reseal moves a batch of secrets to the first key, and returns where to go on, or zero. No value changes, so no revision does.
func (v Vault) Reseal(ctx context.Context, after int64) (next int64, _ error) {
	if len(v.keys.IDs()) < 2 {
		return 0, nil
	}
	rows, err := v.store.queries.ListSecretsUnderKeys(ctx, db.ListSecretsUnderKeysParams{After: after, KeyIds: v.keys.IDs()[1:], MaxRows: resealBatch})
	if err != nil {
		return 0, err
	}
	for _, row := range rows {
		next = row.ID
		if value, err := v.keys.Open(row.KeyID, row.Sealed, label(row)); err == nil { // One that has been altered stays as it is.
			if err := v.reseal(ctx, row, value); err != nil {
				return 0, err
			}
		}
	}
	return next, nil
}

func (v Vault) reseal(ctx context.Context, row db.MetadataSecret, value string) error {
	keyID, sealed, err := v.keys.Seal(value, label(row))
	if err != nil {
		return err
	}
	return v.store.queries.ResealSecret(ctx, db.ResealSecretParams{ID: row.ID, KeyID: keyID, Sealed: sealed, Was: row.Sealed})
}
