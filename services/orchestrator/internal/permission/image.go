package permission

import spindlev1 "github.com/spindle/spindle/proto/spindle/v1"

// WritesImage reports whether commands may change an environment's image beyond its home, as executors decide it.
func WritesImage(environment *spindlev1.Environment, granted *spindlev1.Permissions) bool {
	return environment.GetSpec().GetImage() != nil && environment.GetSpec().GetBound() == nil && Mode(granted) != ReadOnly
}
