package main

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/config"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/manual"
)

//go:embed keys.toml
var keyNotes string

// A key is what the page says of one. keys.toml explains the fields.
type key struct {
	Type, Means, See string
	Also, Fields     []string
	Samples          []map[string]any

	most, apiName string
}

// A file is a kind of them.
type file struct {
	key

	ID, Title string
}

// readers has the code that reads each file. One that has none has exactly the fields of its message.
var readers = map[string]reader{
	"settings": func(doc *tomlfile.Document) { (&settingsfile.Reader{Dir: "."}).Settings(doc.Table) },
	"policy":   func(doc *tomlfile.Document) { (&settingsfile.Reader{Dir: "."}).Policy(doc.Table) },
	"agent":    func(doc *tomlfile.Document) { (&settingsfile.Reader{Dir: "."}).Agent(doc.Table) },
	"operator": func(doc *tomlfile.Document) { _, _, _ = config.Read(doc, "") },
}

type configurationWriter struct {
	*page

	protos *protos
	notes  map[string]key
	// listed has the keys that readers share, once one's are written, and tables where each message's fields are.
	listed  map[string]bool
	tables  map[string]string
	anchors manual.Anchors
	faults  []error
}

// configurationPage lists the keys that the product's readers ask for. It fails if it has no words for one, or has words for one that none asks for.
func configurationPage(p *protos, notesFile string) (string, error) {
	var notes struct {
		Introduction string
		Files        []file
		Keys         map[string]key
	}
	if err := toml.NewDecoder(strings.NewReader(notesFile)).DisallowUnknownFields().Decode(&notes); err != nil {
		return "", fmt.Errorf("keys.toml: %w", err)
	}
	w := &configurationWriter{
		page:   newPage("Configuration reference", "the comments in proto/spindle/v1, or tools/reference/keys.toml"),
		protos: p, notes: notes.Keys, listed: map[string]bool{}, tables: map[string]string{},
	}
	w.paragraph(strings.TrimSpace(notes.Introduction))
	for _, f := range notes.Files {
		w.paragraph("## " + f.Title)
		w.paragraph(f.Means)
		w.keys(readers[f.ID], place{{key: f.key}})
	}
	for _, name := range slices.Sorted(maps.Keys(w.notes)) {
		if !w.listed[name] {
			w.faults = append(w.faults, fmt.Errorf("nothing reads the key %s: remove it from keys.toml", name))
		}
	}
	return w.String(), errors.Join(w.faults...)
}

// keys writes a table's keys, and then the tables within it.
func (w *configurationWriter) keys(read reader, at place) {
	var (
		rows   [][]string
		within []place
	)
	for _, s := range w.stepsFrom(read, at) {
		name, next := at.of(s.name), append(slices.Clip(at), s)
		if read != nil && w.listed[name] {
			continue
		}
		w.listed[name] = true
		kind, isTable := s.Type, slices.Contains([]string{table, namedTables, listOfTables}, s.Type)
		if isTable {
			anchor, isNew := w.anchorFor(next)
			if kind = fmt.Sprintf("[%s](#%s)", kind, anchor); isNew {
				within = append(within, next)
			}
		} else if s.Type == "" || s.Means == "" {
			w.faults = append(w.faults, fmt.Errorf("the key %s has no description: give its field a comment, or add it to keys.toml", name))
		}
		rows = append(rows, s.row(kind))
	}
	w.table(rows, "Key", "Type", "Meaning")
	for _, next := range within {
		w.paragraph("### " + code(next.heading()))
		w.keys(read, next)
	}
}

// anchorFor returns that of the table's own section or, if an earlier table has the same keys, of that one's.
func (w *configurationWriter) anchorFor(at place) (anchor string, isNew bool) {
	fields := strings.Join(at.last().Fields, " ")
	if earlier, has := w.tables[fields]; has && fields != "" {
		return earlier, false
	}
	w.tables[fields] = w.anchors.Add(at.heading())
	return w.tables[fields], true
}

func (p place) heading() string {
	if p.last().Type == listOfTables {
		return "[[" + p.String() + "]]"
	}
	return "[" + p.String() + "]"
}

func (s step) row(kind string) []string {
	if s.most != "" {
		kind += ", up to " + s.most
	}
	means := s.Means
	if s.apiName != "" {
		means += " The API calls it " + code(s.apiName) + "."
	}
	if s.See != "" {
		means += " See " + s.See + "."
	}
	return []string{code(strings.Join(append([]string{s.name}, s.Also...), "`, `")), kind, strings.TrimSpace(means)}
}

// stepsFrom returns a table's keys, each with what its field and its note say.
func (w *configurationWriter) stepsFrom(read reader, at place) (steps []step) {
	fields, names := w.fieldsOf(at.last().Fields)
	var notes map[string]key
	if read != nil {
		var err error
		names, err = survey(read, at)
		notes, w.faults = w.notes, append(w.faults, err)
	}
	var aliases []string
	for _, name := range slices.Sorted(slices.Values(names)) {
		described, note := fields[name], notes[at.of(name)]
		note.Type, note.Means = cmp.Or(note.Type, described.Type), cmp.Or(note.Means, described.Means)
		if note.most, note.apiName = described.most, described.apiName; note.Fields == nil {
			note.Fields = described.Fields
		}
		steps, aliases = append(steps, step{name, note}), append(aliases, note.Also...)
	}
	for _, alias := range aliases {
		if !slices.Contains(names, alias) {
			w.faults = append(w.faults, fmt.Errorf("nothing reads the key %s: remove it from keys.toml", at.of(alias)))
		}
	}
	return slices.DeleteFunc(steps, func(s step) bool { return slices.Contains(aliases, s.name) })
}

// fieldsOf describes the fields of some messages, by their keys. Of two with one key, the later counts.
func (w *configurationWriter) fieldsOf(messages []string) (keys map[string]key, names []string) {
	keys = map[string]key{}
	for _, name := range messages {
		message, err := find[protoreflect.MessageDescriptor](w.protos, name)
		if err != nil {
			w.faults = append(w.faults, err)
			continue
		}
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			described, name := w.protos.keyFor(field), settingsfile.KeyOf(field)
			if name != field.TextName() {
				described.apiName = field.TextName()
			}
			keys[name], names = described, append(names, name)
		}
	}
	return keys, names
}
