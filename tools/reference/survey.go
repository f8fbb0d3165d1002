package main

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/spindle/spindle/internal/config/tomlfile"
)

// The types of the keys that have keys of their own.
const (
	table        = "table"
	namedTables  = "tables by name"
	listOfTables = "list of tables"
)

// anyName stands for the name of one of some namedTables.
const anyName = "NAME"

// A reader is the product's own code for one kind of file.
type reader func(*tomlfile.Document)

// A place is a table in a file: each step leads further in.
type place []step

type step struct {
	name string
	key
}

// String returns the table's dotted name.
func (p place) String() string {
	var names []string
	for _, s := range p[1:] {
		if names = append(names, s.name); s.Type == namedTables {
			names = append(names, anyName)
		}
	}
	return strings.Join(names, ".")
}

func (p place) of(name string) string { return strings.TrimPrefix(p.String()+"."+name, ".") }

func (p place) last() step { return p[len(p)-1] }

// survey returns the keys that a reader asks for at a place, in the order that it does.
func survey(read reader, at place) (asked []string, _ error) {
	for _, sample := range at.samples() {
		text, err := toml.Marshal(sample)
		if err != nil {
			return nil, err
		}
		doc, err := tomlfile.Parse("", bytes.NewReader(text))
		if err != nil {
			return nil, err
		}
		at.in(doc).Watch(func(key string) {
			if !slices.Contains(asked, key) {
				asked = append(asked, key)
			}
		})
		read(doc)
	}
	return asked, nil
}

// samples returns contents of the outermost table that reach this place: one for each choice among the samples of the tables on the way.
func (p place) samples() (all []map[string]any) {
	own := p[0].Samples
	if own == nil {
		own = []map[string]any{{}}
	}
	if len(p) == 1 {
		return own
	}
	for _, outer := range own {
		for _, inner := range p[1:].samples() {
			sample := maps.Clone(outer)
			sample[p[1].name] = map[string]any{table: inner, namedTables: map[string]any{anyName: inner}, listOfTables: []any{inner}}[p[1].Type]
			all = append(all, sample)
		}
	}
	return all
}

func (p place) in(doc *tomlfile.Document) tomlfile.Table {
	found := doc.Table
	for _, s := range p[1:] {
		switch s.Type {
		case namedTables:
			found = found.Table(s.name).Table(anyName)
		case listOfTables:
			found = found.Tables(s.name)[0]
		default:
			found = found.Table(s.name)
		}
	}
	return found
}
