package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

type permissionProfiles = map[string]*spindlev1.PermissionProfile

var builtInProfiles = map[string]spindlev1.SandboxMode{
	":read-only": permission.ReadOnly, ":workspace": permission.WorkspaceWrite, ":danger-full-access": permission.FullAccess,
}

// expandProfile returns what a permission profile comes to with those that it extends. The last definition of a name counts.
func expandProfile(name string, definitions ...permissionProfiles) (*spindlev1.Permissions, error) {
	defined := permissionProfiles{}
	for _, some := range definitions {
		maps.Copy(defined, some)
	}
	var chain []string
	var network *bool
	expanded, mode := &spindlev1.Permissions{}, builtInProfiles[name]
	for ; name != "" && builtInProfiles[name] == 0; name = defined[name].GetExtends() {
		if defined[name] == nil {
			known := slices.Concat(slices.Sorted(maps.Keys(builtInProfiles)), slices.Sorted(maps.Keys(defined)))
			return nil, fault.Invalid(profileField.path, "there is no permission profile %q: choose one of %q", name, known)
		} else if slices.Contains(chain, name) {
			return nil, fault.Invalid(profileField.path, "the permission profile %q extends itself", name)
		}
		own := proto.CloneOf(cmp.Or(defined[name].GetPermissions(), &spindlev1.Permissions{}))
		own.WritablePaths = slices.DeleteFunc(own.GetWritablePaths(), func(path string) bool { return slices.Contains(expanded.GetReadOnlyPaths(), path) })
		network = cmp.Or(network, defined[name].NetworkEnabled)
		if chain, expanded = append(chain, name), permission.Join(expanded, own); mode == 0 {
			mode = own.GetSandboxMode()
		}
	}
	if expanded.SandboxMode = mode; mode == 0 {
		expanded.SandboxMode = max(builtInProfiles[name], permission.ReadOnly)
	}
	if network != nil && !*network {
		expanded.AllowedHosts = nil
	} else if network != nil && len(expanded.GetAllowedHosts()) == 0 {
		expanded.AllowedHosts = []string{"*"}
	}
	return expanded, nil
}

// profileOf returns, as a layer of its own, the permission profile that a layer selects. That has no settings if there is none.
func (c *composition) profileOf(l layer) (layer, error) {
	name := l.settings.GetDefaultPermissions()
	if name == "" {
		return layer{}, nil
	}
	permissions, err := expandProfile(name, c.merged.GetPermissionProfiles(), l.settings.GetPermissionProfiles())
	by := author{l.layer, fmt.Sprintf("%s (permission profile %s)", l.origin, name)}
	if l.origin == "" {
		by.origin = by.origin[1:]
	}
	return layer{by, &spindlev1.Settings{Permissions: permissions}}, err
}

// layWhole applies what a layer clears, then its permission profile, and then its own values.
func (c *composition) layWhole(l layer) error {
	c.apply(l.author, l.settings.GetClear(), nil)
	profile, err := c.profileOf(l)
	if err != nil {
		return err
	}
	if entries := entriesOf(profile.author, profile.settings); len(entries) > 0 {
		for _, e := range entries {
			e.ofProfile = true
		}
		c.withdraw(profileField.path, "replaced by "+l.String())
		c.withdraw("permissions", "replaced by "+profile.String())
		c.apply(profile.author, nil, entries)
	}
	c.lay(l.author, nil, entriesOf(l.author, l.settings))
	return nil
}

// PermissionProfiles returns those of a turn's settings that can be selected, each with all that it inherits.
func PermissionProfiles(settings *spindlev1.Settings) map[string]*spindlev1.PermissionProfile {
	whole := permissionProfiles{}
	for name, profile := range settings.GetPermissionProfiles() {
		if permissions, err := expandProfile(name, settings.GetPermissionProfiles()); err == nil {
			whole[name] = &spindlev1.PermissionProfile{Description: profile.GetDescription(), Permissions: permissions}
		}
	}
	return whole
}
