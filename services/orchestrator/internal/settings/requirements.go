package settings

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// AllowsModel reports whether all of some requirements allow a model.
func AllowsModel(requirements []*spindlev1.Requirements, provider, model string) bool {
	allows := func(allowed []string, value string) bool { return len(allowed) == 0 || slices.Contains(allowed, value) }
	return !slices.ContainsFunc(requirements, func(r *spindlev1.Requirements) bool {
		return !allows(r.GetAllowedModelProviders(), provider) || !allows(r.GetAllowedModels(), model)
	})
}
