// Package toolschema makes the schemas of tenants' tools into ones that every provider takes.
package toolschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

const (
	maxBytes = 64 << 10
	maxDepth = 32
	// maxCombined is how many of the schemas that the root is combined from give it their properties.
	maxCombined = 64
)

type object = map[string]any

// Keywords, by what their values are.
var (
	combinations = []string{"allOf", "anyOf", "oneOf"}
	subschemas   = slices.Concat(combinations, []string{"items", "prefixItems", "additionalProperties", "not", "if", "then", "else", "contains"})
	namedSchemas = []string{"properties", "patternProperties", "$defs", "definitions"}
)

// Fit returns a schema for a JSON object, unchanged if providers take it so. What it changes only
// allows more: the tool is the judge of its arguments. Its error completes a sentence about the schema.
func Fit(schema string) ([]byte, error) {
	if len(schema) > maxBytes {
		return nil, fmt.Errorf("is over %d KiB", maxBytes>>10)
	}
	root := object{}
	decoder := json.NewDecoder(strings.NewReader(schema))
	if decoder.UseNumber(); schema != "" && schema != "null" && (!json.Valid([]byte(schema)) || decoder.Decode(&root) != nil || root == nil) {
		return nil, errors.New("is not a JSON object")
	}
	if kind, given := root["type"].(string); given && kind != "object" {
		return nil, fmt.Errorf("is for a JSON %.32s, and not an object", kind)
	}
	before, _ := json.Marshal(root) // It was decoded just now.
	if err := mend(root, 1); err != nil {
		return nil, err
	}
	flattenRoot(root)
	after, err := json.Marshal(root)
	if string(after) == string(before) {
		return []byte(schema), err // Its author's order is kept.
	}
	return after, err
}

// mend takes a schema or a list of them.
func mend(value any, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("is nested more than %d deep", maxDepth)
	}
	inner, _ := value.([]any)
	if schema, ok := value.(object); ok {
		mendOne(schema)
		inner = children(schema)
	}
	for _, child := range inner {
		if err := mend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func mendOne(schema object) {
	kinds, _ := schema["type"].([]any)
	if _, has := schema["items"].(object); !has && (schema["type"] == "array" || slices.Contains(kinds, any("array"))) {
		schema["items"] = object{}
	}
	if _, isList := schema["required"].([]any); !isList {
		delete(schema, "required") // Old drafts have a boolean here.
	}
}

func children(schema object) (all []any) {
	for _, keyword := range subschemas {
		if child := schema[keyword]; child != nil {
			all = append(all, child)
		}
	}
	for _, keyword := range namedSchemas {
		named, _ := schema[keyword].(object)
		all = slices.AppendSeq(all, maps.Values(named))
	}
	return all
}

// flattenRoot leaves a plain object, with the properties of all the schemas that it was combined from.
func flattenRoot(root object) {
	if _, has := root["properties"].(object); !has {
		root["properties"] = object{}
	}
	if root["$ref"] != nil {
		absorb(root, resolve(root, root), true)
	}
	for _, keyword := range combinations {
		parts, _ := root[keyword].([]any)
		for _, part := range parts[:min(len(parts), maxCombined)] {
			absorb(root, resolve(root, part), keyword == "allOf")
		}
	}
	for _, keyword := range append([]string{"$ref", "enum", "not"}, combinations...) {
		delete(root, keyword)
	}
	root["type"] = "object"
}

// absorb gives the root the properties of a schema that always holds, or that is one of several choices.
func absorb(root, schema object, always bool) {
	properties, _ := root["properties"].(object)
	own, _ := schema["properties"].(object)
	for name, property := range own {
		if earlier, known := properties[name]; !known {
			properties[name] = property
		} else if choices := alternatives(earlier); !always && !slices.ContainsFunc(choices, func(other any) bool { return reflect.DeepEqual(other, property) }) {
			properties[name] = object{"anyOf": append(choices, property)}
		}
	}
	more, _ := schema["required"].([]any)
	required, _ := root["required"].([]any)
	listed := map[string]bool{}
	for _, name := range required {
		if text, is := name.(string); is {
			listed[text] = true
		}
	}
	for _, name := range more {
		if text, _ := name.(string); always && own[text] != nil && !listed[text] {
			required, listed[text] = append(required, text), true
			root["required"] = required
		}
	}
}

func alternatives(schema any) []any {
	if union, _ := schema.(object); len(union) == 1 {
		if list, is := union["anyOf"].([]any); is {
			return slices.Clip(list)
		}
	}
	return []any{schema}
}

// resolve follows one reference to the root's own definitions.
func resolve(root object, part any) object {
	schema, _ := part.(object)
	reference, _ := schema["$ref"].(string)
	for _, keyword := range []string{"$defs", "definitions"} {
		if name, own := strings.CutPrefix(reference, "#/"+keyword+"/"); own {
			definitions, _ := root[keyword].(object)
			schema, _ = definitions[name].(object)
		}
	}
	return schema
}
