// Package sandbox starts sandboxes and speaks to their inits.
package sandbox

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spindle/spindle/services/executor/internal/cgroup"
	"github.com/spindle/spindle/services/executor/internal/egress"
	_ "github.com/spindle/spindle/services/executor/internal/guest"       // This binary is every sandbox's init.
	_ "github.com/spindle/spindle/services/executor/internal/interpreter" // And every cell's process.
	"github.com/spindle/spindle/services/executor/internal/limits"
)

// Config holds what all of an executor's sandboxes have in common.
type Config struct {
	// Runtime is Bubblewrap by default.
	Runtime Runtime
	// Owner is the same for each run of one executor, and ends what its earlier runs left running. See cgroup.Open.
	Owner string
	// Dir is an empty folder, for files that last as long as the Host.
	Dir string
	// Hidden are host folders, free of links, that no mount may reveal. None is inside another.
	Hidden []string
	// Env is the operator's variables.
	Env map[string]string
	// Limits are those of a sandbox whose Spec has none.
	Limits limits.Limits
	// Exit is every sandbox's way out.
	Exit   *egress.Exit
	Logger *slog.Logger
}

// A Host makes sandboxes.
type Host struct {
	config Config
	root   bool
	binary *os.File
	image  *image
	// empty is the folder that is shown in place of a hidden one.
	empty string
	// sealed is one that nobody can enter, in place of a denied one.
	sealed   string
	governor *limits.Governor
	runtime  runtime
}

// NewHost prepares for sandboxes. Whether one can be made shows only at Start.
func NewHost(config Config) (*Host, error) {
	h := &Host{config: config, root: os.Geteuid() == 0, image: newImage(config.Dir), empty: filepath.Join(config.Dir, "empty"), sealed: filepath.Join(config.Dir, "sealed")}
	if err := errors.Join(os.Mkdir(h.empty, 0o755), os.Chmod(h.empty, 0o755), os.Mkdir(h.sealed, 0)); err != nil {
		return nil, err
	}
	var err error
	if h.runtime, err = h.newRuntime(); err != nil {
		return nil, err
	}
	if h.binary, err = openProgram(h.root); err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	h.governor = &limits.Governor{Cgroups: cgroup.Open(config.Owner), Nested: config.Runtime == GVisor, Logger: config.Logger}
	return h, nil
}

// Limits returns those of a sandbox whose Spec has none.
func (h *Host) Limits() limits.Limits { return h.config.Limits }

// Close is called once all sandboxes have stopped.
func (h *Host) Close() error { return h.binary.Close() }
