package toolschema_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/orchestrator/internal/toolschema"
)

func TestFit(t *testing.T) {
	const none = `{"properties":{},"type":"object"}`
	for given, want := range map[string]string{
		``: none, `null`: none, `{}`: none, `{"type":["object","null"],"enum":[{}]}`: none,
		`{"type": "object", "properties": {"z": {"maximum": 12345678901234567890}, "items": {}}}`:                           `{"type": "object", "properties": {"z": {"maximum": 12345678901234567890}, "items": {}}}`,
		`{"properties":{"grid":{"type":"array","items":{"type":["array","null"]},"required":true}}}`:                        `{"properties":{"grid":{"items":{"items":{},"type":["array","null"]},"type":"array"}},"type":"object"}`,
		`{"anyOf":[{"properties":{"by":{"const":"id"},"id":{}},"required":["id"]},{"properties":{"by":{"const":"name"}}}]}`: `{"properties":{"by":{"anyOf":[{"const":"id"},{"const":"name"}]},"id":{}},"type":"object"}`,
		`{"$ref":"#/$defs/a","$defs":{"a":{"properties":{"x":{}},"required":["x"]}}}`:                                       `{"$defs":{"a":{"properties":{"x":{}},"required":["x"]}},"properties":{"x":{}},"required":["x"],"type":"object"}`,
		`{"required":["x",{}],"allOf":[{"properties":{"x":{},"y":{}},"required":["y","x","y","z"]}]}`:                       `{"properties":{"x":{},"y":{}},"required":["x",{},"y"],"type":"object"}`,
	} {
		if got, err := toolschema.Fit(given); string(got) != want || err != nil {
			t.Errorf("%s becomes %s, %v", given, got, err)
		}
	}
}

func TestWhatCannotBeMendedIsRefused(t *testing.T) {
	captest.Cap(t)
	for given, want := range map[string]string{
		`[]`: "not a JSON object", `{} {}`: "not a JSON object", `{"type":"string"}`: "for a JSON string",
		strings.Repeat(`{"not":`, 32) + `{}` + strings.Repeat(`}`, 32): "more than 32 deep",
		`{"title":"` + strings.Repeat("a", 64<<10) + `"}`:              "over 64 KiB",
	} {
		if _, err := toolschema.Fit(given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", given, err, want)
		}
	}
}

func anyJSON(t *rapid.T, depth int) string {
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case depth > 0 && (kind == 0 || depth > 4):
		return rapid.SampledFrom([]string{`"array"`, `"object"`, `"#/$defs/a"`, `"a"`, `true`, `null`, `1`}).Draw(t, "leaf")
	case depth > 0 && kind == 1:
		return "[" + anyJSON(t, depth+1) + "," + anyJSON(t, depth+1) + "]"
	}
	var fields []string
	keys := rapid.SampledFrom(strings.Fields("type items properties required anyOf allOf $ref $defs a"))
	for _, key := range rapid.SliceOfNDistinct(keys, 0, 4, rapid.ID).Draw(t, "keys") {
		fields = append(fields, `"`+key+`":`+anyJSON(t, depth+1))
	}
	return "{" + strings.Join(fields, ",") + "}"
}

func TestWhatIsFittedNeedsNoMore(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		once, err := toolschema.Fit(anyJSON(t, 0))
		if err != nil {
			return
		}
		if twice, err := toolschema.Fit(string(once)); string(twice) != string(once) {
			t.Fatalf("%s becomes %s, %v", once, twice, err)
		}
	})
}

// BenchmarkRequiredNames has each reference repeat many names that the root requires last.
func BenchmarkRequiredNames(b *testing.B) {
	schema := fmt.Sprintf(`{"required":[%s"a"],"$defs":{"d":{"properties":{"a":{}},"required":[%s"a"]}},"allOf":[%s{}]}`,
		strings.Repeat(`"b",`, 7000), strings.Repeat(`"a",`, 7000), strings.Repeat(`{"$ref":"#/$defs/d"},`, 64))
	for b.Loop() {
		if _, err := toolschema.Fit(schema); err != nil {
			b.Fatal(err)
		}
	}
}
