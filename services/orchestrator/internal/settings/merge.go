// Package settings works out a turn's configuration from its layers.
package settings

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Merge lays each layer over those before it, field by field.
func Merge(layers ...*spindlev1.Settings) *spindlev1.Settings {
	merged := &spindlev1.Settings{}
	for _, layer := range layers {
		for _, path := range layer.GetClear() {
			clearPath(merged.ProtoReflect(), path)
		}
		if layer != nil {
			mergeFields(merged.ProtoReflect(), proto.CloneOf(layer).ProtoReflect())
		}
	}
	merged.Clear = nil
	return merged
}

func mergeFields(into, from protoreflect.Message) {
	for field, value := range from.Range {
		switch {
		case field.IsMap():
			for key, entry := range value.Map().Range {
				into.Mutable(field).Map().Set(key, entry)
			}
		case field.Message() != nil && !field.IsList():
			mergeFields(into.Mutable(field).Message(), value.Message())
		default:
			into.Set(field, value)
		}
	}
}

func clearPath(message protoreflect.Message, path string) {
	name, rest, nested := strings.Cut(path, ".")
	switch field := message.Descriptor().Fields().ByName(protoreflect.Name(name)); {
	case field == nil:
	case !nested:
		message.Clear(field)
	case message.Has(field) && field.Message() != nil && !field.IsMap():
		clearPath(message.Mutable(field).Message(), rest)
	}
}

// Amend returns a layer with each field replaced, whole, that a change has.
func Amend(layer, change *spindlev1.Settings) *spindlev1.Settings {
	amended := &spindlev1.Settings{}
	proto.Merge(amended, layer)
	for field, value := range change.ProtoReflect().Range {
		amended.ProtoReflect().Set(field, value)
	}
	return amended
}

// Brief returns settings without their long texts.
func Brief(settings *spindlev1.Settings) *spindlev1.Settings {
	brief := proto.CloneOf(settings)
	if brief != nil {
		brief.BaseInstructions, brief.DeveloperInstructions, brief.UserInstructions, brief.CompactPrompt = "", "", "", ""
	}
	return brief
}
