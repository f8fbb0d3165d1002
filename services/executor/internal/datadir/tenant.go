package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
)

// TenantFolders returns a tenant's folders of every kind, including any that another release has left.
func (d *Dir) TenantFolders(tenant string) ([]string, error) {
	if err := CheckID("tenant_id", tenant); err != nil {
		return nil, err
	}
	folders, err := fs.Glob(os.DirFS(d.Path), "*/"+tenant)
	for i, folder := range folders {
		folders[i] = filepath.Join(d.Path, folder)
	}
	return folders, err
}
