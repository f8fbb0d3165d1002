// Package permission is the arithmetic of what a sandbox may do. A grant is a
// set of permissions too, except that its lack of a mode means no change.
package permission

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// The sandbox modes. Each allows all that those before it do.
const (
	ReadOnly       = spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY
	WorkspaceWrite = spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE
	FullAccess     = spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS
)

// Mode returns the mode that permissions have, or default to.
func Mode(permissions *spindlev1.Permissions) spindlev1.SandboxMode {
	return cmp.Or(permissions.GetSandboxMode(), WorkspaceWrite)
}

// Join returns one grant that gives what two do, and denies what either does.
func Join(a, b *spindlev1.Permissions) *spindlev1.Permissions {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	return &spindlev1.Permissions{
		SandboxMode:   max(a.GetSandboxMode(), b.GetSandboxMode()),
		AllowedHosts:  union(a.GetAllowedHosts(), b.GetAllowedHosts()),
		WritablePaths: union(a.GetWritablePaths(), b.GetWritablePaths()),
		ReadablePaths: union(a.GetReadablePaths(), b.GetReadablePaths()),
		DeniedPaths:   union(a.GetDeniedPaths(), b.GetDeniedPaths()),
		ReadOnlyPaths: union(a.GetReadOnlyPaths(), b.GetReadOnlyPaths()),
		DeniedHosts:   union(a.GetDeniedHosts(), b.GetDeniedHosts()),
	}
}

// Widen returns permissions with a grant added. If that adds nothing they are
// returned as they are, and so name the same sandbox.
func Widen(permissions, grant *spindlev1.Permissions) *spindlev1.Permissions {
	if Covers(permissions, grant) {
		return permissions
	}
	return Join(Join(permissions, grant), &spindlev1.Permissions{SandboxMode: Mode(permissions)})
}

// Covers reports whether permissions allow all that a grant would.
func Covers(permissions, grant *spindlev1.Permissions) bool {
	held := &spindlev1.Permissions{SandboxMode: Mode(permissions)}
	if Mode(permissions) == FullAccess {
		held.AllowedHosts = []string{"*"}
	}
	return Includes(Join(permissions, held), grant)
}

// Includes reports whether one grant gives all that another does.
func Includes(whole, part *spindlev1.Permissions) bool {
	hosts, readable := whole.GetAllowedHosts(), slices.Concat(whole.GetReadablePaths(), whole.GetWritablePaths())
	return part.GetSandboxMode() <= whole.GetSandboxMode() &&
		all(part.GetAllowedHosts(), func(host string) bool { return slices.Contains(hosts, host) || slices.Contains(hosts, "*") }) &&
		all(part.GetWritablePaths(), func(name string) bool { return Within(name, whole.GetWritablePaths()...) }) &&
		all(part.GetReadablePaths(), func(name string) bool { return Within(name, readable...) })
}

// Within reports whether an absolute path is, by its spelling, one of the folders or below one.
func Within(name string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool {
		return strings.HasPrefix(path.Clean(name)+"/", strings.TrimSuffix(path.Clean(folder), "/")+"/")
	})
}

// Resolve returns a path that may be relative to dir as an absolute one.
func Resolve(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// Anchor returns permissions whose writable and readable paths are absolute.
func Anchor(permissions *spindlev1.Permissions, root string) *spindlev1.Permissions {
	if all(permissions.GetWritablePaths(), path.IsAbs) && all(permissions.GetReadablePaths(), path.IsAbs) {
		return permissions
	}
	anchored := proto.CloneOf(permissions)
	for _, paths := range [][]string{anchored.GetWritablePaths(), anchored.GetReadablePaths()} {
		for i := range paths {
			paths[i] = Resolve(root, paths[i])
		}
	}
	return anchored
}

func all(values []string, holds func(string) bool) bool {
	return !slices.ContainsFunc(values, func(value string) bool { return !holds(value) })
}

// WritesImage reports whether commands may change an environment's image beyond its home, as executors decide it.
func WritesImage(environment *spindlev1.Environment, granted *spindlev1.Permissions) bool {
	return environment.GetSpec().GetImage() != nil && environment.GetSpec().GetBound() == nil && Mode(granted) != ReadOnly
}
