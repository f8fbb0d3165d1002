package wording

import (
	"cmp"
	"slices"

	"github.com/tidwall/gjson"
)

// A Field is one of an MCP server's form.
type Field struct {
	// Type is JSON Schema's name for it.
	Key, Title, Description, Type string
	Choices                       []string
	Default                       gjson.Result
	Required                      bool
}

// Form returns the fields of a JSON Schema, in its order.
func Form(schema string) (fields []Field) {
	required := gjson.Get(schema, "required").Array()
	for key, property := range gjson.Get(schema, "properties").ForEach {
		field := Field{
			Key: key.Str, Title: cmp.Or(property.Get("title").Str, key.Str), Description: property.Get("description").Str, Type: property.Get("type").Str,
			Default: property.Get("default"), Required: slices.ContainsFunc(required, func(name gjson.Result) bool { return name.Str == key.Str }),
		}
		for _, list := range gjson.GetMany(property.Raw, "enum", "oneOf.#.const", "items.enum", "items.anyOf.#.const") {
			for _, choice := range list.Array() {
				field.Choices = append(field.Choices, choice.Str)
			}
		}
		fields = append(fields, field)
	}
	return fields
}
