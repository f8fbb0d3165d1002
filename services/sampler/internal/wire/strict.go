package wire

import (
	"encoding/json"
	"slices"
	"strings"
)

// OpenAI's limits on a schema that it is to enforce.
const (
	maxStrictDepth      = 10
	maxStrictProperties = 5000
	maxStrictEnumValues = 1000
	maxStrictBytes      = 120_000
	// A schema with more than manyEnumValues has a lower limit on their text.
	manyEnumValues   = 250
	maxManyEnumBytes = 15_000
)

// A Subset is the part of JSON Schema that a provider can enforce.
type Subset struct {
	keywords []string
	// maxUnions bounds the schemas that allow several types, and canRefer allows `$ref`, which may recurse.
	maxUnions int
	canRefer  bool
}

const commonKeywords = "title description type enum const required additionalProperties"

// The subsets that providers have.
var (
	OpenAISchemas = Subset{
		keywords:  strings.Fields(commonKeywords + " $schema pattern multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minItems maxItems"),
		maxUnions: maxStrictProperties, canRefer: true,
	}
	AnthropicSchemas = Subset{keywords: strings.Fields(commonKeywords), maxUnions: 16}

	strictFormats = []any{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)

// Has reports whether a JSON Schema is within the subset. Asking a provider
// to enforce any other is refused, so doubt means no.
func (s Subset) Has(schema []byte) bool {
	var root map[string]any
	if json.Unmarshal(schema, &root) != nil || root["type"] != "object" || root["anyOf"] != nil {
		return false
	}
	check := strictCheck{Subset: s}
	if len(schema) > maxStrictBytes || !check.schema(root, 1) || check.properties > maxStrictProperties || check.unions > s.maxUnions {
		return false
	}
	return check.enumValues <= manyEnumValues || check.enumValues <= maxStrictEnumValues && len(schema) <= maxManyEnumBytes
}

type strictCheck struct {
	Subset

	properties, enumValues, unions int
}

func (c *strictCheck) schema(value any, depth int) bool {
	schema, _ := value.(map[string]any)
	if ref, ok := schema["$ref"].(string); ok {
		return c.canRefer && len(schema) == 1 && strings.HasPrefix(ref, "#")
	}
	if depth > maxStrictDepth || schema["type"] == nil && schema["anyOf"] == nil {
		return false
	}
	if hasType(schema, "object") && !isClosed(schema) || hasType(schema, "array") && schema["items"] == nil {
		return false
	}
	if _, single := schema["type"].(string); !single {
		c.unions++
	}
	for keyword, value := range schema {
		if !c.keyword(keyword, value, depth) {
			return false
		}
	}
	return true
}

func (c *strictCheck) keyword(keyword string, value any, depth int) bool {
	list, _ := value.([]any)
	switch keyword {
	case "properties", "$defs", "definitions":
		named, _ := value.(map[string]any)
		c.properties += len(named)
		for _, schema := range named {
			list = append(list, schema)
		}
		fallthrough
	case "anyOf":
		return !slices.ContainsFunc(list, func(schema any) bool { return !c.schema(schema, depth+1) })
	case "items":
		return c.schema(value, depth+1)
	case "format":
		return slices.Contains(strictFormats, value)
	case "enum":
		c.enumValues += len(list)
	}
	return slices.Contains(c.keywords, keyword)
}

func hasType(schema map[string]any, name string) bool {
	types, _ := schema["type"].([]any)
	return schema["type"] == name || slices.Contains(types, any(name))
}

// isClosed reports whether an object requires exactly its properties and allows no others.
func isClosed(schema map[string]any) bool {
	properties, ok := schema["properties"].(map[string]any)
	required, _ := schema["required"].([]any)
	names := map[string]bool{}
	for _, value := range required {
		name, _ := value.(string)
		names[name], ok = true, ok && properties[name] != nil
	}
	return ok && len(names) == len(properties) && schema["additionalProperties"] == false
}
