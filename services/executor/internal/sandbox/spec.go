package sandbox

import (
	"path/filepath"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/egress"
	"github.com/spindle/spindle/services/executor/internal/idmap"
	"github.com/spindle/spindle/services/executor/internal/limits"
)

// A Spec describes one sandbox.
type Spec struct {
	User idmap.User
	// Root is nil for a sandbox that has the host's programs.
	Root *Root
	// Dir keeps the home, /tmp and the record of changes. Sandboxes with one Dir share them, and their limits.
	Dir string
	// Tmp, if set, is the folder to show at /tmp in place of that one.
	Tmp string
	// Bare shares only the limits of Dir. The home and /tmp are empty and read-only.
	Bare bool
	// Inputs and Skills are the host folders to show at /inputs and /skills, if any.
	Inputs, Skills string
	Mounts         []Mount
	// Guards are those of the mounts that keep a path read-only. Removing one's file
	// from outside undoes the mount, and the sandbox then takes no more requests.
	Guards []Mount
	// Denied are files and folders within the mounts that can be neither read nor written.
	Denied []Mount
	// Pins are links and folders, each at a path free of links, that commands can neither remove nor rename.
	Pins []string
	// Env overrides the operator's variables, and Defaults gives way to them.
	Env, Defaults map[string]string
	// Variables chooses among the operator's, the image's and Env.
	Variables                 *spindlev1.ShellEnvironmentPolicy
	AllowedHosts, DeniedHosts []string
	// Client has the secrets, the private hosts and the mirrors that its proxy uses.
	Client egress.Client
	// Limits hold for all the sandboxes of a Dir together. Where they are zero, the Host's do.
	Limits limits.Limits
	// Stored are the executor's folders that count as their disk space, besides Dir and the Mounts that are writable.
	Stored []string
	// Release, if set, is called once the sandbox is gone or has failed to start.
	Release func()
}

// inside returns who the sandbox's user seems to be.
func (s Spec) inside() idmap.User {
	if s.Root != nil {
		return s.Root.Account.User
	}
	return s.User
}

// folder returns where the home, /tmp or the record of changes is kept.
func (s Spec) folder(name string) string {
	if name == tmpName && s.Tmp != "" {
		return s.Tmp
	}
	return filepath.Join(s.Dir, name)
}

// MountAt returns the mount through which a path is seen, or the zero Mount.
func MountAt(mounts []Mount, path string) Mount { return layout(mounts).at(path) }

// HomeIn returns the folder of a Spec's Dir that is the home of sandboxes with no Root.
func HomeIn(dir string) string { return filepath.Join(dir, homeName) }

// Writes reports whether the sandbox can change any of its Mounts.
func (s Spec) Writes() bool {
	return slices.ContainsFunc(s.Mounts, func(mount Mount) bool { return mount.Writable })
}
