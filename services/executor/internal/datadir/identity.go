package datadir

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/uuid"
)

// Identity returns the UUID by which the cluster knows this folder. It is kept
// among the workspaces, so that an executor which has lost them is another one.
func (d *Dir) Identity() (string, error) {
	path := filepath.Join(d.Path, Workspaces, ".executor") // No tenant's id starts with a dot.
	saved, _ := os.ReadFile(path)                          // A new id costs only restores.
	if id, err := uuid.ParseBytes(saved); err == nil {
		return id.String(), nil
	}
	id := uuid.NewString()
	if err := d.WriteRecord(path, []byte(id), true); err != nil {
		return "", fmt.Errorf("save the executor's id: %w", err)
	}
	return id, nil
}
