package wire

import (
	"strings"
	"testing"
)

func TestQualifiesAsStrict(t *testing.T) {
	holding := func(schema string) string {
		return `{"type":"object","additionalProperties":false,"required":["a"],"properties":{"a":` + schema + `}}`
	}
	for schema, want := range map[string]bool{
		holding(`{"type":["string","null"],"format":"date"}`):                       true,
		holding(`{"type":"array","items":{"$ref":"#"}}`):                            true,
		holding(`{"anyOf":[{"type":"null"},` + holding(`{"type":"number"}`) + `]}`): true,
		holding(`{"type":"object"}`):                                                false,
		holding(`{"type":"array"}`):                                                 false,
		holding(`{"type":"string","format":"uri"}`):                                 false,
		holding(`{"type":"string","not":{}}`):                                       false,
		holding(`{"type":[{}],"format":[]}`):                                        false,
		holding(`{"$ref":"#","description":"x"}`):                                   false,
		holding(`true`): false,
		`{"type":"object","additionalProperties":false,"properties":{"a":{"type":"string"}}}`: false,
		`{"type":"string"}`: false,
		holding(`{"type":"number","enum":[` + strings.Repeat("1,", maxStrictEnumValues) + `1]}`): false,
	} {
		if got := OpenAISchemas.Has([]byte(schema)); got != want {
			t.Errorf("%s: got %v", schema, got)
		}
	}
}
