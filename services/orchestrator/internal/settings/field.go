package settings

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const maxShownBytes = 120

// A field is a part of Settings that a layer sets as a whole.
type field struct {
	// path is such as "permissions.sandbox_mode".
	path string
	// group is the field's message within Settings, or nil.
	group, own protoreflect.FieldDescriptor
}

// addsUp reports whether the field is a list that all layers add to, and none can clear.
func (f *field) addsUp() bool {
	return f == rulesField || f == hooksField || f == checksField || f == deniedPathsField || f == readOnlyPathsField || f == deniedHostsField
}

// fields are in the order of their declaration.
var fields = listFields()

var (
	modelField         = fieldAt("model")
	providerField      = fieldAt("model_provider")
	effortField        = fieldAt("reasoning_effort")
	windowField        = fieldAt("model_context_window")
	compactLimitField  = fieldAt("model_auto_compact_token_limit")
	modeField          = fieldAt("mode")
	trustField         = fieldAt("trust_project")
	sandboxModeField   = fieldAt("permissions.sandbox_mode")
	hostsField         = fieldAt("permissions.allowed_hosts")
	writablePathsField = fieldAt("permissions.writable_paths")
	readablePathsField = fieldAt("permissions.readable_paths")
	deniedPathsField   = fieldAt("permissions.denied_paths")
	readOnlyPathsField = fieldAt("permissions.read_only_paths")
	deniedHostsField   = fieldAt("permissions.denied_hosts")
	profileField       = fieldAt("default_permissions")
	rulesField         = fieldAt("rules")
	policyField        = fieldAt("approvals.policy")
)

func listFields() (listed []*field) {
	outer := (*spindlev1.Settings)(nil).ProtoReflect().Descriptor().Fields()
	for i := range outer.Len() {
		switch own := outer.Get(i); {
		case own.Name() == "clear":
		case own.Message() == nil || own.IsMap() || own.IsList():
			listed = append(listed, &field{path: own.TextName(), own: own})
		default:
			for inner, j := own.Message().Fields(), 0; j < inner.Len(); j++ {
				listed = append(listed, &field{path: own.TextName() + "." + inner.Get(j).TextName(), group: own, own: inner.Get(j)})
			}
		}
	}
	return listed
}

func fieldAt(path string) *field {
	return fields[slices.IndexFunc(fields, func(f *field) bool { return f.path == path })]
}

// within reports whether a path names the field or its group.
func (f *field) within(path string) bool {
	return f.path == path || f.group != nil && f.group.TextName() == path
}

// in returns the field's value, if the settings have one.
func (f *field) in(settings *spindlev1.Settings) (value protoreflect.Value, has bool) {
	holder := settings.ProtoReflect()
	if f.group != nil {
		holder = holder.Get(f.group).Message()
	}
	if has = holder.Has(f.own); has {
		value = holder.Get(f.own)
	}
	return value, has
}

// holder returns the message in which the field can be changed.
func (f *field) holder(settings *spindlev1.Settings) protoreflect.Message {
	if f.group != nil {
		return settings.ProtoReflect().Mutable(f.group).Message()
	}
	return settings.ProtoReflect()
}

func (f *field) clear(settings *spindlev1.Settings) {
	if _, has := f.in(settings); has {
		f.holder(settings).Clear(f.own)
	}
}

// show returns a value on one short line, in the words of config.toml.
func (f *field) show(value protoreflect.Value) string {
	var shown string
	switch held := value.Interface().(type) {
	case protoreflect.EnumNumber:
		shown = settingsfile.EnumName(f.own.Enum(), held)
	case protoreflect.List:
		entries := make([]string, held.Len())
		for i := range entries {
			entries[i] = f.show(held.Get(i))
		}
		shown = strings.Join(entries, ", ")
	case protoreflect.Message:
		shown = showMessage(held)
	default:
		shown = fmt.Sprint(held)
	}
	if len(shown) > maxShownBytes {
		shown = text.Head(shown, maxShownBytes) + "…"
	}
	return text.OneLine(shown)
}
