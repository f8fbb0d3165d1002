package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spindle/spindle/services/executor/internal/datadir"
)

// Purge forgets all of a tenant's workspaces, and removes all that it has in the object store. Repeating it is harmless.
func (s *Store) Purge(ctx context.Context, tenant string) error {
	if err := datadir.CheckID("tenant_id", tenant); err != nil {
		return err
	}
	workspaces, err := os.ReadDir(filepath.Join(s.dir, tenant))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	for _, workspace := range workspaces {
		if err == nil && datadir.CheckID("workspace_id", workspace.Name()) == nil {
			err = s.Forget(ctx, tenant, workspace.Name())
		}
	}
	if err == nil {
		err = request(ctx, listTimeout, func(ctx context.Context) error { return s.remote.objects.Clear(ctx, tenant+"/") })
	}
	return failed("remove a tenant's checkpoints", err)
}
