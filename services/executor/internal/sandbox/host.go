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
	"slices"

	"golang.org/x/sys/unix"

	_ "github.com/spindle/spindle/services/executor/internal/guest" // This binary is every sandbox's init.
)

// unprivilegedID is the user and group of managed workspaces when the executor
// is root. No common distribution hands it out, and a container's range has it.
const unprivilegedID = 61000

// A User is who a sandbox's processes are, inside it and on the host alike.
type User struct{ UID, GID int }

// Unprivileged returns the user for a sandbox that has no reason to be anyone else.
func Unprivileged() User {
	if os.Geteuid() == 0 {
		return User{unprivilegedID, unprivilegedID}
	}
	return User{os.Geteuid(), os.Getegid()}
}

func (u User) name() string {
	if u.UID == 0 {
		return "root"
	}
	return "agent"
}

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

// A Spec describes one sandbox.
type Spec struct {
	User User
	// Dir keeps the home, /tmp and the record of changes. Sandboxes with one Dir share them.
	Dir string
	// Inputs and Skills are the host folders to show at /inputs and /skills, if any.
	Inputs, Skills string
	Mounts         []Mount
	// Guards are those of the mounts that keep a path read-only. Removing one's file
	// from outside undoes the mount, and the sandbox then takes no more requests.
	Guards []Mount
	// Pins are links and folders, each at a path free of links, that commands can neither remove nor rename.
	Pins []string
	// Env overrides the operator's variables, and Defaults gives way to them.
	Env, Defaults map[string]string
	AllowedHosts  []string
	// Pausable asks for a cgroup that can freeze. Without one, Pause uses signals.
	Pausable bool
	// Release, if set, is called once the sandbox is gone or has failed to start.
	Release func()
}

// Writes reports whether the sandbox can change any of its Mounts.
func (s Spec) Writes() bool {
	return slices.ContainsFunc(s.Mounts, func(mount Mount) bool { return mount.Writable })
}

func (h *Host) layout(spec Spec) (layout, error) {
	mounts, err := h.image.layout(spec.User)
	if err != nil {
		return nil, err
	}
	for name, target := range map[string]string{"home": Home, "tmp": "/tmp", stateName: stateDir} {
		dir := filepath.Join(spec.Dir, name)
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		if err := os.Chown(dir, spec.User.UID, spec.User.GID); err != nil {
			return nil, err
		}
		mounts = append(mounts, Mount{Source: dir, Target: target, Writable: true, private: true})
	}
	for target, source := range map[string]string{Inputs: spec.Inputs, Skills: spec.Skills} {
		if source != "" {
			mounts = append(mounts, Mount{Source: source, Target: target})
		}
	}
	mounts = append(mounts, spec.Mounts...)
	for _, secret := range h.config.Hidden {
		mounts = mounts.hide(secret, h.empty)
	}
	mounts = mounts.ordered()
	return mounts, mounts.makeMountPoints(spec.User)
}
