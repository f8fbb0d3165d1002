package settings

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// bounds are the fields and groups that confine a turn, or choose what does.
var bounds = []string{"permissions", "default_permissions", "permission_profiles", "approvals", "approvals_reviewer", "auto_review", "web_search", "rules", "hooks", "checks", limitsGroup, "profile"}

// ChangedBound names a permission, an approval, a guard or a limit in which a turn's layer departs from its thread's, if there is one.
func ChangedBound(thread, turn *spindlev1.Settings) string {
	without, with := Merge(thread), Merge(thread, turn)
	for _, f := range fields {
		if !slices.ContainsFunc(bounds, f.within) {
			continue
		}
		before, _ := f.in(without)
		if after, _ := f.in(with); !after.Equal(before) || slices.ContainsFunc(turn.GetClear(), f.within) {
			return f.path
		}
	}
	return ""
}
