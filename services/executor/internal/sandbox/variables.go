package sandbox

import (
	"maps"
	"path"
	"slices"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var (
	coreVariables   = []string{"PATH", "SHELL", "HOME", "USER", "LOGNAME", "TMPDIR", "TEMP", "TMP", "LANG", "LC_*"}
	secretVariables = []string{"*KEY*", "*SECRET*", "*TOKEN*"}
)

// choose returns what a policy, which may be nil, makes of some layers of variables.
func choose(policy *spindlev1.ShellEnvironmentPolicy, layers ...map[string]string) map[string]string {
	chosen := map[string]string{}
	for _, layer := range layers {
		maps.Copy(chosen, layer)
	}
	drop := func(matching bool, patterns []string) {
		maps.DeleteFunc(chosen, func(name, _ string) bool {
			return matching == slices.ContainsFunc(patterns, func(pattern string) bool {
				matches, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(name)) // The API takes no malformed pattern.
				return matches
			})
		})
	}
	switch policy.GetInherit() {
	case spindlev1.Inherit_INHERIT_NONE:
		clear(chosen)
	case spindlev1.Inherit_INHERIT_CORE:
		drop(false, coreVariables)
	}
	if policy != nil && policy.IgnoreDefaultExcludes != nil && !policy.GetIgnoreDefaultExcludes() {
		drop(true, secretVariables)
	}
	drop(true, policy.GetExclude())
	if maps.Copy(chosen, policy.GetSet()); len(policy.GetIncludeOnly()) > 0 {
		drop(false, policy.GetIncludeOnly())
	}
	return chosen
}
