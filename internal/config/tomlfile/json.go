package tomlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spindle/spindle/internal/text"
)

// ParseJSON is Parse for a file that says in JSON what TOML could. Its messages have no lines, except those about syntax.
func ParseJSON(name string, data []byte) (*Document, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, MaxBytes>>20)
	}
	source, _ := text.FromFile(data)
	var values map[string]any
	err := json.Unmarshal([]byte(source), &values)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("%s:%d: not valid JSON: %w", name, 1+strings.Count(source[:syntax.Offset], "\n"), err)
	} else if err != nil {
		return nil, fmt.Errorf("%s must hold a JSON object", name)
	}
	withWholeNumbers(values)
	doc := &Document{name: name, read: map[string]bool{}}
	doc.Table = Table{doc: doc, values: values}
	return doc, nil
}

// withWholeNumbers gives numbers that have no fraction the type that TOML does.
func withWholeNumbers(value any) any {
	switch held := value.(type) {
	case float64:
		if held == math.Trunc(held) && math.Abs(held) <= 1<<53 {
			return int64(held)
		}
	case []any:
		for i := range held {
			held[i] = withWholeNumbers(held[i])
		}
	case map[string]any:
		for key := range held {
			held[key] = withWholeNumbers(held[key])
		}
	}
	return value
}

// File returns what messages call the table's document.
func (t Table) File() string { return t.doc.name }
