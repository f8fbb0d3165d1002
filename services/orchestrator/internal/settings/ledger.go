package settings

import (
	"cmp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An author is a layer, with its SettingSource.origin.
type author struct {
	layer  spindlev1.Layer
	origin string
}

// String completes a sentence, as in "replaced by the thread".
func (a author) String() string {
	return strings.TrimSpace("the " + strings.ToLower(strings.TrimPrefix(a.layer.String(), "LAYER_")) + " " + a.origin)
}

// An entry is one author's value for a field, or for one key of a map.
type entry struct {
	author
	field *field
	key   string
	value protoreflect.Value
	// model is the one in force once the entry's layer had applied.
	model string
	// ofProfile marks what a permission profile has brought, and takes along when it goes.
	ofProfile bool
	// setAside is empty while the value holds.
	setAside string
}

// A ledger merges layers, and remembers what became of each value. It shares their lists.
type ledger struct {
	merged  *spindlev1.Settings
	entries []*entry
}

func newLedger() *ledger { return &ledger{merged: &spindlev1.Settings{}} }

// entriesOf splits a layer into its values.
func entriesOf(by author, layer *spindlev1.Settings) (entries []*entry) {
	if layer == nil {
		return nil
	}
	for _, f := range fields {
		switch value, has := f.in(layer); {
		case has && f == rulesField:
			entries = append(entries, ruleEntries(by, layer.GetRules())...)
		case has && f == hooksField:
			entries = append(entries, hookEntries(by, layer.GetHooks())...)
		case has && f.own.IsMap():
			for key, held := range value.Map().Range {
				entries = append(entries, &entry{author: by, field: f, key: key.String(), value: held})
			}
		case has:
			entries = append(entries, &entry{author: by, field: f, value: value})
		}
	}
	return entries
}

// apply lays a layer's entries over what is there. Those that are set aside already are only noted.
func (l *ledger) apply(by author, cleared []string, entries []*entry) {
	for _, path := range cleared {
		if !namesLimits(path) {
			l.withdraw(path, "cleared by "+by.String())
		}
	}
	if slices.ContainsFunc(entries, func(e *entry) bool { return e.field == policyField && e.setAside == "" }) {
		l.withdraw("approvals", "replaced by "+by.String())
	}
	for _, e := range entries {
		l.add(e)
	}
	for _, e := range entries {
		e.model = l.merged.GetModel()
	}
}

func (l *ledger) add(e *entry) {
	earlier := l.holding(e.field, e.key)
	if l.entries = append(l.entries, e); e.setAside != "" {
		return
	}
	if e.field.addsUp() {
		l.gather(e.field)
		return
	}
	if earlier != nil {
		earlier.setAside, e.value = "replaced by "+e.String(), e.over(earlier)
	}
	if holder := e.field.holder(l.merged); e.field.own.IsMap() {
		holder.Mutable(e.field.own).Map().Set(protoreflect.ValueOfString(e.key).MapKey(), e.value)
	} else {
		holder.Set(e.field.own, e.value)
	}
}

// gather gives a field that adds up all its values that hold.
func (l *ledger) gather(f *field) {
	f.clear(l.merged)
	for _, e := range l.entries {
		if e.field == f && e.setAside == "" {
			all := f.holder(l.merged).Mutable(f.own).List()
			for own, i := e.value.List(), 0; i < own.Len(); i++ {
				all.Append(own.Get(i))
			}
		}
	}
}

// holding returns the entry whose value is in force, or nil.
func (l *ledger) holding(f *field, key string) *entry {
	for _, e := range l.entries {
		if e.field == f && e.key == key && e.setAside == "" {
			return e
		}
	}
	return nil
}

// withdraw unsets a field, or a group of them.
func (l *ledger) withdraw(path, why string) {
	for _, e := range l.entries {
		named := e.field.within(path) && !e.field.addsUp() || e.ofProfile && path == profileField.path
		if e.setAside != "" || !named {
			continue
		}
		if e.setAside = why; e.field.addsUp() {
			l.gather(e.field)
		} else {
			e.field.clear(l.merged)
		}
	}
}

// substitute gives a field the value that it has in other settings, or none.
func (l *ledger) substitute(f *field, from *spindlev1.Settings, by author, why string) {
	l.withdraw(f.path, why)
	if value, has := f.in(from); has {
		l.add(&entry{author: by, field: f, value: value})
	}
}

// fill sets what the layers have left open.
func (l *ledger) fill(defaults *spindlev1.Settings) {
	for _, e := range entriesOf(author{layer: spindlev1.Layer_LAYER_DEFAULT}, defaults) {
		if given := l.holding(e.field, e.key); given != nil && given.value.Equal(e.value) {
			continue
		} else if given != nil {
			e.setAside = "replaced by " + given.String()
		}
		l.add(e)
	}
}

// sources lists each field's values with its default first, and the others as they came.
func (l *ledger) sources() []*spindlev1.SettingSource {
	sorted := slices.SortedStableFunc(slices.Values(l.entries), func(a, b *entry) int {
		given := func(e *entry) spindlev1.Layer { return min(e.layer, spindlev1.Layer_LAYER_OPERATOR) }
		return cmp.Or(slices.Index(fields, a.field)-slices.Index(fields, b.field), cmp.Compare(a.key, b.key), cmp.Compare(given(a), given(b)))
	})
	sources := make([]*spindlev1.SettingSource, len(sorted))
	for i, e := range sorted {
		sources[i] = &spindlev1.SettingSource{Field: e.field.path, Value: e.field.show(e.value), Layer: e.layer, Origin: e.origin, SetAside: e.setAside}
		if e.key != "" {
			sources[i].Field += "." + e.key
		}
	}
	return sources
}
