package plugin

import (
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// AllOff reports whether settings switch every plugin off.
func AllOff(settings *spindlev1.Settings) bool {
	features := settings.GetFeatures()
	return features != nil && features.Plugins != nil && !features.GetPlugins()
}

// IsOn reports whether settings leave a plugin on.
func IsOn(id string, settings *spindlev1.Settings) bool {
	own := settings.GetPlugins()[id]
	return !AllOff(settings) && (own == nil || own.Enabled == nil || own.GetEnabled())
}

// On returns those of some plugins that settings leave on.
func On(plugins []*spindlev1.Plugin, settings *spindlev1.Settings) []*spindlev1.Plugin {
	return slices.DeleteFunc(slices.Clone(plugins), func(p *spindlev1.Plugin) bool { return !IsOn(p.GetId(), settings) })
}
