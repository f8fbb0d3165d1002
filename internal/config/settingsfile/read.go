// Package settingsfile reads and writes settings, policies and agents as TOML. A key is the
// name of its field in the API, except where Codex's config.toml has a name of its own for it.
package settingsfile

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Reader leaves its mistakes with the document that it reads. Its zero value opens no file that a key names.
type Reader struct {
	// Dir is where relative paths start.
	Dir string
	// inner are the tables that it has entered.
	inner []tomlfile.Table
	// warnings are about what was read and has no effect.
	warnings []string
	// roleFiles are those that it has read.
	roleFiles []string
}

// Policy reads the settings, [profiles.NAME] and [requirements] of an operator or a tenant.
func (r *Reader) Policy(table tomlfile.Table) *spindlev1.Policy {
	policy := &spindlev1.Policy{Settings: r.Settings(table), Profiles: r.profiles(table)}
	if table.Has("requirements") {
		policy.Requirements = &spindlev1.Requirements{}
		r.message(table.Table("requirements"), policy.GetRequirements())
		if table.Table("requirements").Has("rules") { // Every layer's rules bind the later ones.
			r.rules(table.Table("requirements"), policy.GetSettings())
		}
		refuseUnread(table.Table("requirements")) // One that is misspelt would bind nobody.
	}
	return policy
}

// Agent reads an agent's description, settings, [profiles.NAME] and [environment].
func (r *Reader) Agent(table tomlfile.Table) *spindlev1.AgentSpec {
	spec := &spindlev1.AgentSpec{}
	r.message(table, spec, "settings", "profiles")
	spec.Settings, spec.Profiles = r.Settings(table), r.profiles(table)
	return spec
}

// Ignored returns a warning for each key that nobody has read, in these tables and in those that the reader has entered.
func (r *Reader) Ignored(tables ...tomlfile.Table) (warnings []string) {
	for _, table := range slices.Concat(tables, r.inner) {
		for _, key := range table.Unread() {
			warnings = append(warnings, table.Remark(key, "is ignored: Spindle does not act on it here"))
		}
	}
	return append(warnings, r.warnings...)
}

// Warnings returns those that Refuse makes no mistake of.
func (r *Reader) Warnings() []string { return r.warnings }

// Refuse makes a mistake of the first key that Ignored would warn of.
func (r *Reader) Refuse(tables ...tomlfile.Table) {
	for _, table := range slices.Concat(tables, r.inner) {
		refuseUnread(table)
	}
}

func refuseUnread(table tomlfile.Table) {
	for _, key := range table.Unread() {
		table.Fail(key, "is not a key that Spindle knows here: correct it or remove it")
	}
}

func (r *Reader) enter(table tomlfile.Table, key string) tomlfile.Table {
	r.inner = append(r.inner, table.Table(key))
	return r.inner[len(r.inner)-1]
}

func (r *Reader) profiles(table tomlfile.Table) map[string]*spindlev1.Settings {
	all, profiles := table.Table("profiles"), map[string]*spindlev1.Settings{}
	for _, name := range all.Keys() {
		own := r.enter(all, name)
		if profiles[name] = r.Settings(own); own.Has("profile") {
			own.Fail("profile", "cannot be set: a profile cannot select another")
		}
		check(all, name, &spindlev1.Policy{Profiles: map[string]*spindlev1.Settings{name: {}}})
	}
	return profiles
}

// message reads all of a message's fields but some.
func (r *Reader) message(table tomlfile.Table, into proto.Message, except ...string) {
	message := into.ProtoReflect()
	for fields, i := message.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		field := fields.Get(i)
		key := KeyOf(field)
		if slices.Contains(except, field.TextName()) || field.Kind() == protoreflect.BytesKind || !table.Has(key) {
			continue
		}
		if oneof := field.ContainingOneof(); oneof != nil && message.WhichOneof(oneof) != nil {
			table.Fail(key, "cannot be set together with %s", KeyOf(message.WhichOneof(oneof)))
		}
		r.field(table, key, message, field)
		check(table, key, into, field)
	}
}

func (r *Reader) field(table tomlfile.Table, key string, message protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case field.IsMap() && field.MapValue().Message() != nil:
		entries := table.Table(key)
		for _, name := range entries.Keys() {
			r.message(r.enter(entries, name), message.Mutable(field).Map().Mutable(protoreflect.ValueOfString(name).MapKey()).Message().Interface())
		}
	case field.IsList() && field.Message() != nil:
		for _, element := range table.Tables(key) {
			r.inner = append(r.inner, element)
			r.message(element, message.Mutable(field).List().AppendMutable().Message().Interface())
		}
	case field.IsMap():
		entries := table.Table(key)
		for _, name := range entries.Keys() {
			message.Mutable(field).Map().Set(protoreflect.ValueOfString(name).MapKey(), protoreflect.ValueOfString(entries.Text(name)))
		}
	case field.IsList():
		for _, text := range table.Texts(key) {
			message.Mutable(field).List().Append(fromText(table, key, field, text))
		}
	case field.Message() != nil:
		r.message(r.enter(table, key), message.Mutable(field).Message().Interface())
	case field.Kind() == protoreflect.BoolKind:
		message.Set(field, protoreflect.ValueOfBool(table.Bool(key)))
	case field.Kind() == protoreflect.Int32Kind:
		message.Set(field, protoreflect.ValueOfInt32(int32(table.Int(key, 0, math.MaxInt32))))
	case field.Kind() == protoreflect.Int64Kind:
		message.Set(field, protoreflect.ValueOfInt64(int64(table.Int(key, 0, math.MaxInt))))
	case field.Kind() == protoreflect.DoubleKind:
		message.Set(field, protoreflect.ValueOfFloat64(table.Number(key, 0, math.MaxInt32)))
	default:
		message.Set(field, fromText(table, key, field, table.Text(key)))
	}
}

func fromText(table tomlfile.Table, key string, field protoreflect.FieldDescriptor, text string) protoreflect.Value {
	if field.Enum() == nil {
		return protoreflect.ValueOfString(text)
	}
	number := enum.Parse(field.Enum(), strings.ReplaceAll(cmp.Or(olderNames[text], text), "_", "-"))
	if number == 0 {
		table.Fail(key, "cannot be %q: use one of %s", text, strings.Join(enum.Names(field.Enum()), ", "))
	}
	return protoreflect.ValueOfEnum(number)
}

// EnumName returns a value as a file spells it, such as "read-only".
func EnumName(of protoreflect.EnumDescriptor, number protoreflect.EnumNumber) string {
	return enum.NameIn(of, number)
}

// check blames a key if a message, or only some of its fields, breaks the API's rules.
func check(table tomlfile.Table, key string, message proto.Message, only ...protoreflect.FieldDescriptor) {
	wanted := protovalidate.FilterFunc(func(_ protoreflect.Message, descriptor protoreflect.Descriptor) bool {
		field, isField := descriptor.(protoreflect.FieldDescriptor)
		return !isField || len(only) == 0 || field.Parent() != only[0].Parent() || slices.Contains(only, field)
	})
	err := protovalidate.Validate(message, protovalidate.WithFailFast(), protovalidate.WithFilter(wanted))
	if invalid, ok := errors.AsType[*protovalidate.ValidationError](err); ok {
		table.Fail(key, "is not valid: %s", invalid.Violations[0].Proto.GetMessage())
	}
}
