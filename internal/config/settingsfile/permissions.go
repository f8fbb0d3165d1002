package settingsfile

import (
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (r *Reader) permissions(table tomlfile.Table, settings *spindlev1.Settings) {
	const options = "sandbox_workspace_write"
	permissions, codex := r.plainPermissions(table), r.enter(table, options)
	for _, root := range codex.Texts("writable_roots") {
		permissions.WritablePaths = append(permissions.WritablePaths, r.path(root))
	}
	if codex.Bool("network_access") {
		permissions.AllowedHosts = []string{"*"}
	}
	// An empty list in a file means none, where in the API it means no change.
	unset := func(given bool, list []string, name string) {
		if path := "permissions." + name; given && len(list) == 0 && !slices.Contains(settings.GetClear(), path) {
			settings.Clear = append(settings.Clear, path)
		}
	}
	unset(table.Has("allowed_hosts") || codex.Has("network_access"), permissions.GetAllowedHosts(), "allowed_hosts")
	unset(table.Has("writable_paths") || codex.Has("writable_roots"), permissions.GetWritablePaths(), "writable_paths")
	unset(table.Has("readable_paths"), permissions.GetReadablePaths(), "readable_paths")
	if proto.Size(permissions) > 0 {
		check(codex, "writable_roots", permissions)
		settings.Permissions = permissions
	}
}

// plainPermissions reads the keys that have the API's names.
func (r *Reader) plainPermissions(table tomlfile.Table) *spindlev1.Permissions {
	permissions := &spindlev1.Permissions{}
	r.message(table, permissions)
	for _, paths := range [][]string{permissions.GetWritablePaths(), permissions.GetReadablePaths(), permissions.GetDeniedPaths(), permissions.GetReadOnlyPaths()} {
		for i := range paths {
			paths[i] = r.home(paths[i])
		}
	}
	return permissions
}

// permissionProfiles reads each [permissions.NAME], with the API's keys or with Codex's tables.
func (r *Reader) permissionProfiles(all tomlfile.Table) map[string]*spindlev1.PermissionProfile {
	profiles := map[string]*spindlev1.PermissionProfile{}
	for _, name := range all.Keys() {
		table := r.enter(all, name)
		profile := &spindlev1.PermissionProfile{}
		r.message(table, profile, "permissions")
		permissions := r.plainPermissions(table)
		r.filesystem(table.Table("filesystem"), permissions)
		r.network(r.enter(table, "network"), profile, permissions)
		r.furtherRoots(table.Table("workspace_roots"), profile, permissions)
		if proto.Size(permissions) > 0 {
			profile.Permissions = permissions
		}
		profiles[name] = profile
		check(all, name, &spindlev1.Settings{PermissionProfiles: map[string]*spindlev1.PermissionProfile{name: profile}})
	}
	return profiles
}

// furtherRoots gives host folders the workspace's access, and its denials.
func (r *Reader) furtherRoots(roots tomlfile.Table, of *spindlev1.PermissionProfile, into *spindlev1.Permissions) {
	access := &into.ReadablePaths
	if mode := into.GetSandboxMode(); mode == spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE || mode == 0 && of.GetExtends() == ":workspace" {
		access = &into.WritablePaths
	}
	for _, root := range roots.Keys() {
		if !roots.Bool(root) {
			continue
		}
		*access = append(*access, r.path(root))
		for _, patterns := range []*[]string{&into.DeniedPaths, &into.ReadOnlyPaths} {
			for _, pattern := range *patterns {
				if !path.IsAbs(pattern) {
					*patterns = append(*patterns, path.Join(r.path(root), pattern))
				}
			}
		}
	}
}

// filesystem reads paths with their access, and tables of paths below one.
func (r *Reader) filesystem(table tomlfile.Table, into *spindlev1.Permissions) {
	for _, key := range table.Keys() {
		base := r.home(key)
		switch {
		case key == ":workspace_roots" || key == ":project_roots":
			base = "."
		case strings.HasPrefix(key, ":") || key == "glob_scan_max_depth":
			continue // A sandbox has the system's programs and a /tmp of its own, and scans to any depth.
		}
		if _, nested := table.Values()[key].(map[string]any); !nested {
			access(table, key, base, into)
			continue
		}
		for below := table.Table(key); len(below.Unread()) > 0; {
			name := below.Unread()[0]
			access(below, name, path.Join(base, name), into)
		}
	}
	r.inner = append(r.inner, table)
}

func access(table tomlfile.Table, key, name string, into *spindlev1.Permissions) {
	isPattern := strings.ContainsAny(name, "*?[{")
	switch given := table.Text(key); {
	case given == "write" && name == ".":
		into.SandboxMode = spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE
	case given == "read" && name == ".":
		into.SandboxMode = spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY
	case given == "write":
		into.WritablePaths = append(into.WritablePaths, strings.TrimSuffix(name, "/**"))
	case given == "read":
		if into.ReadOnlyPaths = append(into.ReadOnlyPaths, name); path.IsAbs(name) && !isPattern {
			into.ReadablePaths = append(into.ReadablePaths, name)
		}
	case given == "deny" || given == "none":
		into.DeniedPaths = append(into.DeniedPaths, name)
	default:
		table.Fail(key, "cannot be %q: use read, write or deny", given)
	}
}

func (r *Reader) network(table tomlfile.Table, of *spindlev1.PermissionProfile, into *spindlev1.Permissions) {
	domains := table.Table("domains")
	for _, host := range domains.Keys() {
		switch given := domains.Text(host); given {
		case "allow":
			into.AllowedHosts = append(into.AllowedHosts, host)
		case "deny":
			into.DeniedHosts = append(into.DeniedHosts, host)
		default:
			domains.Fail(host, "cannot be %q: use allow or deny", given)
		}
	}
	if inherits := of.GetExtends() != "" && !strings.HasPrefix(of.GetExtends(), ":"); table.Has("enabled") || table.Has("domains") && !inherits {
		of.NetworkEnabled = new(table.Bool("enabled"))
	}
}
