package settings

import (
	"sync"
	"time"
	_ "time/tzdata" // So that every node knows the same zones, whatever its image has.

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// zones has those that have been loaded, of which there are only so many.
var zones sync.Map

// Zone returns the settings' time zone.
func Zone(settings *spindlev1.Settings) (*time.Location, error) {
	if zone, loaded := zones.Load(settings.GetTimezone()); loaded {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(settings.GetTimezone())
	if err == nil {
		zones.Store(settings.GetTimezone(), zone)
	}
	return zone, err
}
