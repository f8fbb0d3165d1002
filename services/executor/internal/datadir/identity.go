package datadir

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/uuid"
)

// Identity returns the UUID by which the cluster knows this folder. It is kept
// among the workspaces, so that an executor which has lost them is another one.
func (d *Dir) Identity() (string, error) {
	path := filepath.Join(d.Path, Workspaces, ".executor") // No tenant's id starts with a dot.
	var saved uuid.UUID
	if data, err := os.ReadFile(path); err == nil && json.Unmarshal(data, &saved) == nil {
		return saved.String(), nil
	}
	id := uuid.NewString()
	if err := d.WriteRecord(path, id, true); err != nil {
		return "", fmt.Errorf("save the executor's id: %w", err)
	}
	return id, nil
}
