package codemode

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/text"
)

func TestSchemasBecomeTypes(t *testing.T) {
	for schema, want := range map[string]string{
		`{"type": "object", "properties": {}}`:                                                                    "{}",
		`{"type": "object", "additionalProperties": {"type": "integer"}}`:                                         "Record<string, number>",
		`{"type": "array", "items": {"type": ["string", "null"]}}`:                                                "Array<string | null>",
		`{"anyOf": [{"const": 1}, {"enum": ["a", "b"]}, {"type": "odd"}]}`:                                        `1 | "a" | "b" | unknown`,
		`{"$ref": "#/$defs/a.b", "$defs": {"a.b": {"type": "boolean"}}}`:                                          "boolean",
		`{"$ref": "https://example.com/schema"}`:                                                                  "unknown",
		`{"properties": {"b": {"type": "string", "description": "Two\nlines."}, "a-z": true}, "required": ["b"]}`: `{ // Two lines. b: string; "a-z"?: unknown; }`,
	} {
		if got := text.OneLine(typeScript([]byte(schema))); got != want {
			t.Errorf("%s gives %s, want %s", schema, got, want)
		}
	}
}

func TestASchemaThatRefersToItselfStaysSmall(t *testing.T) {
	captest.Cap(t)
	schema := `{"$ref": "#/$defs/n", "$defs": {"n": {"anyOf": [` + strings.Repeat(`{"type": "array", "items": {"$ref": "#/$defs/n"}}, {"$ref": "#/$defs/n"},`, 50) + `true]}}}`
	if got := typeScript([]byte(schema)); len(got) > 64<<10 || !strings.Contains(got, "Array<") {
		t.Errorf("got %d bytes: %.200s", len(got), got)
	}
}
