package settings

import (
	"cmp"
	"maps"
	"slices"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/pathpattern"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// Validate refuses a layer's values that are wrong whatever the other layers have, beyond the rules that the proto declares.
func Validate(layer *spindlev1.Settings) error {
	if err := settingsfile.CheckZone(layer.GetTimezone()); err != nil {
		return fault.Invalid("timezone", "it %v", err)
	}
	if err := settingsfile.CheckTime(layer.GetCurrentTime()); err != nil {
		return fault.Invalid("current_time", "it %v", err)
	}
	for _, path := range layer.GetClear() {
		if !slices.ContainsFunc(fields, func(f *field) bool { return f.within(path) }) {
			return fault.Invalid("clear", "%q is not a setting: name one such as permissions or permissions.allowed_hosts", path)
		}
	}
	for key := range layer.GetResponsesApiMetadata() {
		if IsReservedMetadataKey(key) {
			return fault.Invalid("responses_api_metadata", "the key %q is reserved: choose another", key)
		}
	}
	return cmp.Or(checkHooks(layer), validateChecks(layer), checkPatterns(layer), checkClientTools(layer.GetClientTools()), checkMcpServers(layer.GetMcpServers()), checkPlugins(layer))
}

func checkPatterns(layer *spindlev1.Settings) error {
	all := []*spindlev1.Permissions{layer.GetPermissions()}
	for _, profile := range layer.GetPermissionProfiles() {
		all = append(all, profile.GetPermissions())
	}
	for _, permissions := range all {
		if _, err := malformedPattern(permissions); err != nil {
			return fault.Invalid("permissions", "%s", err)
		}
	}
	return nil
}

// malformedPattern returns why the first such is refused, and its field.
func malformedPattern(permissions *spindlev1.Permissions) (field string, _ error) {
	denied := permissions.GetDeniedPaths()
	for i, pattern := range slices.Concat(denied, permissions.GetReadOnlyPaths()) {
		if err := pathpattern.Check(pattern); err != nil && i < len(denied) {
			return "denied_paths", err
		} else if err != nil {
			return "read_only_paths", err
		}
	}
	return "", nil
}

// ValidateWithProfiles has `check` look at each part of what an operator, a tenant or an agent
// gives: a layer, which may select its own profiles or inherited ones, and those profiles.
func ValidateWithProfiles(layer *spindlev1.Settings, own profiles, inherited []*spindlev1.Policy, check func(*spindlev1.Settings) error) error {
	defined, permitting := []profiles{own}, []permissionProfiles{}
	for _, policy := range inherited {
		defined, permitting = append(defined, policy.GetProfiles()), append(permitting, policy.GetSettings().GetPermissionProfiles())
	}
	if _, err := expandProfile(layer.GetDefaultPermissions(), append(permitting, layer.GetPermissionProfiles())...); err != nil {
		return fault.Within("settings", err)
	}
	if err := checkProfile(layer.GetProfile(), defined...); err != nil {
		return fault.Within("settings", err)
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if own[name].GetProfile() != "" {
			return fault.Invalid("profiles."+name+".profile", "a profile cannot select another")
		}
		if err := check(own[name]); err != nil {
			return fault.Within("profiles."+name, err)
		}
	}
	return fault.Within("settings", check(layer))
}

type profiles = map[string]*spindlev1.Settings

func checkProfile(name string, defined ...profiles) error {
	var names []string
	for _, some := range defined {
		names = slices.AppendSeq(names, maps.Keys(some))
	}
	switch slices.Sort(names); {
	case name == "" || slices.Contains(names, name):
		return nil
	case len(names) == 0:
		return fault.Invalid("profile", "there is no profile %q: define it as [profiles.NAME] for the operator, the tenant or the agent", name)
	}
	return fault.Invalid("profile", "there is no profile %q: choose one of %q", name, slices.Compact(names))
}
