package view

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/spindle/spindle/internal/wording"
)

// maxPrettyBytes bounds indenting, which can square the size of deep JSON.
const maxPrettyBytes = 2 << 10

// pretty indents JSON that is short, and leaves anything else as it is.
func pretty(text string) string {
	var indented bytes.Buffer
	if len(text) > maxPrettyBytes || json.Indent(&indented, []byte(text), "", "  ") != nil {
		return text
	}
	return indented.String()
}

// Capital makes a sentence's first letter one.
func Capital(sentence string) string {
	_, size := utf8.DecodeRuneInString(sentence)
	return strings.ToUpper(sentence[:size]) + sentence[size:]
}

func outputOf(output string) string {
	var shown strings.Builder
	for line := range strings.Lines(strings.TrimRight(output, "\r\n")) {
		shown.WriteString(wording.OutputLine(strings.TrimRight(line, "\r\n")) + "\n")
	}
	return shown.String()
}

// A run is lines of a diff that have one class. It keeps a large diff to few elements.
type run struct{ Class, Text string }

func hunksOf(diff string) (runs []run) {
	start, end := 0, 0
	for line := range strings.Lines(diff) {
		class := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}[line[0]]
		if len(runs) == 0 || runs[len(runs)-1].Class != class {
			runs, start = append(runs, run{Class: class}), end
		}
		end += len(line)
		runs[len(runs)-1].Text = diff[start:end]
	}
	return runs
}

// A file is one's part of a patch in git's format.
type file struct{ Name, Diff string }

func filesOf(patch string) (files []file) {
	for _, part := range strings.Split("\n"+patch, "\ndiff --git ")[1:] {
		names, rest, _ := strings.Cut(part, "\n")
		if half := len(names) / 2; strings.HasPrefix(names, "a/") && names[2:max(half, 2)] == strings.TrimPrefix(names[half:], " b/") {
			names = names[2:half]
		}
		if _, hunks, found := strings.Cut(rest, "\n@@"); found {
			rest = "@@" + hunks
		}
		rest, _, _ = strings.Cut(rest, "\nGIT binary patch\n")
		files = append(files, file{names, rest})
	}
	return files
}

// A record is a message that no template knows, as names and values.
type record struct {
	Name   string
	Fields []field
}

type field struct{ Name, Value string }

// fieldsOf reads whichever message is set in a oneof, so that a new kind of item can be read before it has a template.
func fieldsOf(holder proto.Message, oneof string) (r record) {
	chosen := holder.ProtoReflect().WhichOneof(holder.ProtoReflect().Descriptor().Oneofs().ByName(protoreflect.Name(oneof)))
	if chosen == nil || chosen.Message() == nil {
		return r
	}
	encoded, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(holder.ProtoReflect().Get(chosen).Message().Interface()) // It has come through the API.
	r.Name = strings.ReplaceAll(string(chosen.Name()), "_", " ")
	for name, value := range gjson.ParseBytes(encoded).ForEach {
		r.Fields = append(r.Fields, field{strings.ReplaceAll(name.Str, "_", " "), plain(value)})
	}
	return r
}

// plain writes a JSON value with no quotes, and with a list's elements on lines of their own.
func plain(value gjson.Result) string {
	var pieces []string
	if value.IsArray() {
		for _, element := range value.Array() {
			pieces = append(pieces, plain(element))
		}
		return strings.Join(pieces, "\n")
	} else if !value.IsObject() {
		return value.String()
	}
	for name, member := range value.ForEach {
		pieces = append(pieces, name.Str+": "+plain(member))
	}
	return strings.Join(pieces, ", ")
}
