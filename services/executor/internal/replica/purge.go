package replica

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// DeleteTenant removes all of a tenant's copies, and gives up their uploads.
func (k *Keeper) DeleteTenant(ctx context.Context, tenant string) (err error) {
	k.mu.Lock()
	known := slices.Collect(maps.Keys(k.places))
	k.mu.Unlock()
	for _, place := range known {
		if place.tenant == tenant {
			err = errors.Join(err, k.Delete(ctx, tenant, place.id, 0))
		}
	}
	return err
}
