package terminal

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/structpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (f form) mcpTool(call *spindlev1.McpToolApproval) {
	f.heading("Call this tool of an MCP server?")
	f.field("server", Plain, name(call.GetServer()))
	f.field("tool", Bold, name(call.GetTool()))
	f.field("with", Plain, call.GetArguments())
}

// elicit shows a server's question, and reads its form field by field.
func (p *Prompter) elicit(ctx context.Context, question *spindlev1.Question) *spindlev1.Answer {
	asked := question.GetMcpElicitation()
	declined := &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
	p.heading("An MCP server has a question.")
	p.field("server", Plain, name(asked.GetServer()))
	p.field("asks", Bold, asked.GetMessage())
	if asked.GetUrl() != "" {
		p.field("visit", Yellow, asked.GetUrl())
	}
	p.reason(question)
	if line, err := p.read(ctx, "Go ahead? [y/N] "); err != nil || decisions[strings.ToLower(line)] != spindlev1.Decision_DECISION_ACCEPT {
		return declined
	}
	schema, content := gjson.Parse(asked.GetSchema()), map[string]any{}
	for key, field := range schema.Get("properties").ForEach {
		required := slices.ContainsFunc(schema.Get("required").Array(), func(name gjson.Result) bool { return name.Str == key.Str })
		value, err := p.fillIn(ctx, key.Str, field, required)
		if err != nil {
			return declined
		} else if value != nil {
			content[key.Str] = value
		}
	}
	filled, err := structpb.NewStruct(content)
	if err != nil {
		return declined
	}
	return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_ACCEPT, Content: filled}
}

// fillIn returns nil for a field that is left empty, and may be.
func (p *Prompter) fillIn(ctx context.Context, key string, field gjson.Result, required bool) (any, error) {
	p.field("field", Bold, cmp.Or(field.Get("title").Str, key))
	if description := field.Get("description").Str; description != "" {
		p.field("", Plain, description)
	}
	var choices []string
	for _, list := range gjson.GetMany(field.Raw, "enum", "oneOf.#.const", "items.enum", "items.anyOf.#.const") {
		for _, choice := range list.Array() {
			choices = append(choices, choice.Str)
		}
	}
	if len(choices) > 0 {
		p.field("choices", Cyan, strings.Join(choices, ", "))
	}
	usual := field.Get("default")
	if usual.Exists() {
		p.field("default", Plain, usual.String())
	}
	for {
		line, err := p.read(ctx, "> ")
		if err != nil || line == "" && (usual.Exists() || !required) {
			return usual.Value(), err
		}
		value, err := parseField(line, field.Get("type").Str, choices)
		if err == nil {
			return value, nil
		}
		p.line(span{Yellow, "! " + err.Error()})
	}
}

func parseField(line, kind string, choices []string) (any, error) {
	switch kind {
	case "boolean":
		if decision, known := decisions[strings.ToLower(line)]; known && line != "" {
			return decision == spindlev1.Decision_DECISION_ACCEPT, nil
		}
		return nil, errors.New("give y or n")
	case "number", "integer":
		if number, err := strconv.ParseFloat(line, 64); err == nil && gjson.Valid(line) && (kind == "number" || number == float64(int64(number))) {
			return number, nil
		}
		return nil, errors.New("give a valid " + kind)
	case "array":
		var chosen []any
		for word := range strings.SplitSeq(line, ",") {
			if chosen = append(chosen, strings.TrimSpace(word)); !slices.Contains(choices, strings.TrimSpace(word)) {
				return nil, errors.New("give some of the choices, with commas between them")
			}
		}
		return chosen, nil
	}
	if line == "" {
		return nil, errors.New("this field needs a value")
	} else if len(choices) > 0 && !slices.Contains(choices, line) {
		return nil, errors.New("give one of the choices")
	}
	return line, nil
}
