// Package sandbox starts sandboxes and speaks to their inits.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	_ "github.com/spindle/spindle/services/executor/internal/guest" // This binary is every sandbox's init.
)

// Config holds what all of an executor's sandboxes have in common.
type Config struct {
	// Dir is an empty folder, for files that last as long as the Host.
	Dir string
	// Hidden are host folders, free of links, that no mount may reveal. None is inside another.
	Hidden []string
	// Env is the operator's variables.
	Env map[string]string
	// MaxTasks caps a sandbox's processes and threads, where the host allows a cgroup.
	MaxTasks int
	// Proxy serves a sandbox's way out until ctx ends, and closes the listener.
	// It tells blocked of each host that allowedHosts lacks.
	Proxy  func(ctx context.Context, listener net.Listener, allowedHosts []string, blocked func(host string)) error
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
	// cgroups cap processes, and freezers pause them. Either is nil where the host allows none.
	cgroups, freezers *cgroupParent
}

// NewHost prepares for sandboxes. Whether one can be made shows only at Start.
func NewHost(config Config) (*Host, error) {
	h := &Host{config: config, root: os.Geteuid() == 0, image: newImage(config.Dir), empty: filepath.Join(config.Dir, "empty")}
	if err := errors.Join(os.Mkdir(h.empty, 0o755), os.Chmod(h.empty, 0o755)); err != nil {
		return nil, err
	}
	var err error
	if h.binary, err = os.OpenFile("/proc/self/exe", unix.O_PATH, 0); err != nil {
		return nil, fmt.Errorf("find this program: %w", err)
	}
	h.cgroups, h.freezers = h.findCgroups("pids", config.MaxTasks), h.findCgroups("freezer", 0)
	return h, nil
}

func (h *Host) findCgroups(controller string, maxTasks int) *cgroupParent {
	memberships, _ := os.ReadFile("/proc/self/cgroup") // A kernel without cgroups has no such file.
	parent := findCgroupParent(string(memberships), controller)
	parent.sweep()
	if err := parent.usable(maxTasks); err != nil {
		h.config.Logger.Debug("sandboxes get no cgroup", "controller", controller, "reason", err)
		return nil
	}
	return &parent
}

// Close is called once all sandboxes have stopped.
func (h *Host) Close() error { return h.binary.Close() }
