package settings

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const limitsGroup = "limits"

// defaultLimits are far beyond any turn that is getting somewhere.
var defaultLimits = &spindlev1.Limits{MaxSteps: 2000, MaxRunningSeconds: 12 * 60 * 60}

func defaultPriority(given *spindlev1.Settings) spindlev1.Priority {
	if given.GetAttended() {
		return spindlev1.Priority_PRIORITY_INTERACTIVE
	}
	return spindlev1.Priority_PRIORITY_BATCH
}

// lifts reports whether an entry is a limit that is higher than the one in some settings.
func (e *entry) lifts(settings *spindlev1.Settings) bool {
	held, has := e.field.in(settings)
	switch {
	case !has || !e.field.within(limitsGroup):
		return false
	case e.field.own.Kind() == protoreflect.DoubleKind:
		return e.value.Float() > held.Float()
	default:
		return e.value.Int() > held.Int()
	}
}

// keepLimits sets aside those of a layer's entries that would lift a limit.
func (c *composition) keepLimits(entries []*entry) {
	for _, e := range entries {
		if e.setAside == "" && e.lifts(c.merged) {
			held := c.holding(e.field, "")
			e.setAside = fmt.Sprintf("%s sets it to %s, and a later layer can only lower it", held.author, held.field.show(held.value))
			c.objections = append(c.objections, objection{e, e.setAside})
		}
	}
}

// SetsTimeLimit reports whether the limit on running time is some layer's, and not the default.
func SetsTimeLimit(configuration *spindlev1.Configuration) bool {
	return slices.ContainsFunc(configuration.GetSources(), func(source *spindlev1.SettingSource) bool {
		return source.GetField() == "limits.max_running_seconds" && source.GetSetAside() == "" && source.GetLayer() != spindlev1.Layer_LAYER_DEFAULT
	})
}

// namesLimits reports whether a path is one that no layer can clear of the earlier ones.
func namesLimits(path string) bool { return strings.HasPrefix(path+".", limitsGroup+".") }
