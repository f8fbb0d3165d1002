package codemode

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/text"
)

// Schemas are tenants', and a reference can lead in a circle, or double the size at each step.
const (
	maxSchemaDepth = 8
	maxSchemaNodes = 1000
)

var identifier = regexp.MustCompile(`^[A-Za-z_$][\w$]*$`)

// typeScript returns the type that a JSON Schema describes. What it cannot say is `unknown`.
func typeScript(schema []byte) string {
	w := typeWriter{root: gjson.ParseBytes(schema)}
	return w.typeOf(w.root, 0, "")
}

type typeWriter struct {
	root  gjson.Result
	nodes int
}

func (w *typeWriter) typeOf(schema gjson.Result, depth int, indent string) string {
	if w.nodes++; depth > maxSchemaDepth || w.nodes > maxSchemaNodes {
		return "unknown"
	}
	keywords := schema.Map()
	join := func(members gjson.Result, operator string, show func(gjson.Result) string) string {
		var shown []string
		for _, member := range members.Array() {
			shown = append(shown, show(member))
		}
		return cmp.Or(strings.Join(slices.Compact(shown), operator), "unknown")
	}
	inner := func(member gjson.Result) string { return w.typeOf(member, depth+1, indent) }
	switch {
	case keywords["$ref"].Exists():
		return inner(w.resolve(keywords["$ref"].Str))
	case keywords["const"].Exists():
		return keywords["const"].Raw
	case keywords["enum"].Exists():
		return join(keywords["enum"], " | ", func(value gjson.Result) string { return value.Raw })
	case keywords["properties"].Exists() && !keywords["type"].Exists():
		return w.object(keywords, depth, indent)
	case keywords["type"].Exists():
		return join(keywords["type"], " | ", func(name gjson.Result) string { return w.named(name.Str, keywords, depth, indent) })
	case keywords["allOf"].Exists():
		return join(keywords["allOf"], " & ", inner)
	case keywords["oneOf"].Exists():
		return join(keywords["oneOf"], " | ", inner)
	}
	return join(keywords["anyOf"], " | ", inner)
}

// resolve follows a reference within the schema.
func (w *typeWriter) resolve(reference string) gjson.Result {
	path, local := strings.CutPrefix(reference, "#/")
	if !local {
		return gjson.Result{}
	}
	target := w.root
	for name := range strings.SplitSeq(path, "/") {
		target = target.Get(gjson.Escape(name))
	}
	return target
}

func (w *typeWriter) named(name string, keywords map[string]gjson.Result, depth int, indent string) string {
	switch name {
	case "object":
		return w.object(keywords, depth, indent)
	case "array":
		return "Array<" + w.typeOf(keywords["items"], depth+1, indent) + ">"
	case "integer":
		return "number"
	case "string", "number", "boolean", "null":
		return name
	}
	return "unknown"
}

func (w *typeWriter) object(keywords map[string]gjson.Result, depth int, indent string) string {
	var members strings.Builder
	required, inside := keywords["required"].Array(), indent+"  "
	for key, property := range keywords["properties"].ForEach {
		name := key.Str
		if !identifier.MatchString(name) {
			name = key.Raw
		}
		if !slices.ContainsFunc(required, func(other gjson.Result) bool { return other.Str == key.Str }) {
			name += "?"
		}
		if about := text.OneLine(property.Get("description").Str); about != "" {
			fmt.Fprintf(&members, "%s// %s\n", inside, about)
		}
		fmt.Fprintf(&members, "%s%s: %s;\n", inside, name, w.typeOf(property, depth+1, inside))
		if w.nodes > maxSchemaNodes {
			break
		}
	}
	switch others := keywords["additionalProperties"]; {
	case members.Len() > 0:
		return "{\n" + members.String() + indent + "}"
	case others.Type == gjson.False || keywords["properties"].Exists() && !others.Exists():
		return "{}"
	default:
		return "Record<string, " + w.typeOf(others, depth+1, indent) + ">"
	}
}
