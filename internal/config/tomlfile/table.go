package tomlfile

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A Table gives typed access to one TOML table. An absent key reads as the zero value.
type Table struct {
	doc    *Document
	path   path
	values map[string]any
}

// Keys lists the table's keys in the order of the file.
func (t Table) Keys() []string {
	lines := make(map[string]int, len(t.values))
	for key := range t.values {
		lines[key] = t.doc.lines[t.path.key(key).String()]
	}
	return slices.SortedFunc(maps.Keys(lines), func(a, b string) int {
		return cmp.Or(cmp.Compare(lines[a], lines[b]), cmp.Compare(a, b))
	})
}

// Has reports whether a key is set.
func (t Table) Has(key string) bool {
	t.ask(key)
	return t.values[key] != nil
}

// Watch has a function told of each key of this table that is asked for, whether or not it is set.
// That is how the manual learns what a reader takes. A document has one watcher.
func (t Table) Watch(asked func(key string)) {
	t.doc.watcher = func(table path, key string) {
		if slices.Equal(table, t.path) {
			asked(key)
		}
	}
}

func (t Table) ask(key string) {
	if t.doc.watcher != nil {
		t.doc.watcher(t.path, key)
	}
}

// Text reads a string.
func (t Table) Text(key string) string { return get[string](t, key, "text in quotes") }

// Int reads a whole number within bounds.
func (t Table) Int(key string, least, most int) int {
	n := get[int64](t, key, "a whole number")
	if t.Has(key) && (n < int64(least) || n > int64(most)) {
		t.Fail(key, "must be from %d to %d", least, most)
	}
	return int(n)
}

// Bool reads true or false.
func (t Table) Bool(key string) bool { return get[bool](t, key, "true or false") }

// Number reads a number within bounds, with or without a fraction.
func (t Table) Number(key string, least, most float64) float64 {
	var n float64
	if _, whole := t.values[key].(int64); whole {
		n = float64(get[int64](t, key, "a number"))
	} else {
		n = get[float64](t, key, "a number")
	}
	if within := n >= least && n <= most; t.Has(key) && !within {
		t.Fail(key, "must be from %v to %v", least, most)
	}
	return n
}

// Texts reads an array of strings. It returns nil only if the key is absent.
func (t Table) Texts(key string) []string {
	const want = `a list of texts, ["like", "this"]`
	if !t.Has(key) {
		return nil
	}
	texts := []string{}
	for _, element := range get[[]any](t, key, want) {
		text, ok := element.(string)
		if !ok {
			t.Fail(key, "must be %s", want)
		}
		texts = append(texts, text)
	}
	return texts
}

// List reads an array, whatever the types in it.
func (t Table) List(key string) []any { return get[[]any](t, key, "a list") }

// Table reads a table within this one.
func (t Table) Table(key string) Table {
	return Table{doc: t.doc, path: t.path.key(key), values: get[map[string]any](t, key, "a table")}
}

// Tables reads an array of tables.
func (t Table) Tables(key string) []Table {
	const want = "a list of tables, each headed [[like.this]]"
	var tables []Table
	for i, element := range get[[]any](t, key, want) {
		values, ok := element.(map[string]any)
		if !ok {
			t.Fail(key, "must be %s", want)
		}
		tables = append(tables, Table{doc: t.doc, path: t.path.key(key).element(i + 1), values: values})
	}
	return tables
}

// Values returns all that the table holds, whatever its types.
func (t Table) Values() map[string]any { return t.values }

func get[T any](t Table, key, want string) T {
	t.doc.read[t.path.key(key).String()] = true
	value, ok := t.values[key].(T)
	if t.Has(key) && !ok {
		t.Fail(key, "must be %s", want)
	}
	return value
}

// Unread lists the table's own keys that nobody has asked for.
func (t Table) Unread() []string {
	return slices.DeleteFunc(t.Keys(), func(key string) bool { return t.doc.read[t.path.key(key).String()] })
}

// Inside returns the full names of the keys under a key, if it is a table.
func (t Table) Inside(key string) []string {
	values, _ := t.values[key].(map[string]any)
	inner := Table{doc: t.doc, path: t.path.key(key), values: values}
	names := inner.Keys()
	for i, name := range names {
		names[i] = inner.path.key(name).String()
	}
	return names
}

// Remark completes a sentence about a key: "file:line: full.key ...".
func (t Table) Remark(key, format string, args ...any) string {
	full := t.path.key(key)
	return fmt.Sprintf("%s: %s %s", t.doc.place(full), full, fmt.Sprintf(format, args...))
}

// Fail records a Remark as the document's mistake, unless it already has one.
func (t Table) Fail(key, format string, args ...any) {
	if t.doc.err == nil {
		t.doc.err = errors.New(t.Remark(key, format, args...))
	}
}
