// Package tomlfile reads TOML that people wrote. Each complaint is one line
// that names the file, the line and the key.
package tomlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes bounds one file.
const MaxBytes = 4 << 20

// A Document is a parsed file. Reading a value never fails: the document keeps
// the first mistake for Err, and notes which keys nobody asked for.
type Document struct {
	Table

	name  string
	lines map[string]int
	read  map[string]bool
	err   error

	watcher func(table path, key string)
}

// Open reads and parses a file in UTF-8, or in UTF-16 with a byte order mark.
func Open(path string) (*Document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return Parse(path, file)
}

// Parse is Open for text from anywhere. Messages call it name.
func Parse(name string, source io.Reader) (*Document, error) {
	decoded := transform.NewReader(source, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, MaxBytes>>20)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")) // Or a text of several lines, such as a script, would keep them.
	var values map[string]any
	if err := toml.Unmarshal(data, &values); err != nil {
		return nil, syntaxError(name, err)
	}
	doc := &Document{name: name, lines: keyLines(data), read: map[string]bool{}}
	doc.Table = Table{doc: doc, values: values}
	return doc, nil
}

// ReadKey has `read` read a document that has only one dotted key, as from a flag. Its errors start with the key.
func ReadKey(key string, value any, read func(Table)) error {
	for _, name := range slices.Backward(strings.Split(key, ".")) {
		value = map[string]any{name: value}
	}
	encoded, err := toml.Marshal(value)
	if err != nil {
		return fmt.Errorf("%s cannot have that value: %w", key, err)
	}
	doc, err := Parse("", bytes.NewReader(encoded))
	if err != nil {
		return fmt.Errorf("%s cannot have that value%w", key, err)
	}
	if read(doc.Table); doc.Err() != nil {
		_, complaint, _ := strings.Cut(doc.Err().Error(), ": ") // The line is of no file that anyone has seen.
		return errors.New(complaint)
	}
	return nil
}

func syntaxError(name string, err error) error {
	if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := decode.Position()
		name = fmt.Sprintf("%s:%d", name, line)
	}
	reason := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "toml: ")), " ")
	if strings.Contains(reason, "escape") {
		reason += " (put text that has backslashes in 'single quotes')"
	}
	return fmt.Errorf("%s: not valid TOML: %s", name, reason)
}

// Err returns the first mistake found so far.
func (d *Document) Err() error { return d.err }

// place returns "file:line" for a key, or for the nearest table around it that is in the file.
func (d *Document) place(key path) string {
	for ; len(key) > 0; key = key[:len(key)-1] {
		if line, ok := d.lines[key.String()]; ok {
			return fmt.Sprintf("%s:%d", d.name, line)
		}
	}
	return d.name
}
