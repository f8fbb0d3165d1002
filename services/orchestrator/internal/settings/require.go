package settings

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// AllowsModel reports whether all the requirements allow a model. It takes the provider and the
// name of the catalog's entry, because only the catalog knows whether PROVIDER/NAME chooses a provider.
func AllowsModel(requirements []*spindlev1.Requirements, provider, model string) bool {
	return !slices.ContainsFunc(requirements, func(r *spindlev1.Requirements) bool {
		models := r.GetAllowedModels()
		return !allows(r.GetAllowedModelProviders(), provider) || !allows(models, model) && !allows(models, provider+"/"+model)
	})
}

func allows[T comparable](list []T, value T) bool {
	return len(list) == 0 || slices.Contains(list, value)
}
