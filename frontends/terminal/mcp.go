package terminal

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (f form) mcpTool(call *spindlev1.McpToolApproval) {
	f.field("server", Plain, wording.Name(call.GetServer()))
	f.field("tool", Bold, wording.Name(call.GetTool()))
	f.field("with", Plain, call.GetArguments())
}

// elicit shows a server's question, and reads its form field by field.
func (p *Prompter) elicit(ctx context.Context, question *spindlev1.Question) *spindlev1.Answer {
	asked := question.GetMcpElicitation()
	declined := &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
	p.heading(wording.Asks(question))
	p.field("server", Plain, wording.Name(asked.GetServer()))
	p.field("asks", Bold, asked.GetMessage())
	if asked.GetUrl() != "" {
		p.field("visit", Yellow, asked.GetUrl())
	}
	p.reason(question)
	if line, err := p.read(ctx, "Go ahead? [y/N] "); err != nil || decisions[strings.ToLower(line)] != spindlev1.Decision_DECISION_ACCEPT {
		return declined
	}
	content := map[string]any{}
	for _, field := range wording.Form(asked.GetSchema()) {
		value, err := p.fillIn(ctx, field)
		if err != nil {
			return declined
		} else if value != nil {
			content[field.Key] = value
		}
	}
	filled, err := structpb.NewStruct(content)
	if err != nil {
		return declined
	}
	return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_ACCEPT, Content: filled}
}

// fillIn returns nil for a field that is left empty, and may be.
func (p *Prompter) fillIn(ctx context.Context, field wording.Field) (any, error) {
	p.field("field", Bold, field.Title)
	if field.Description != "" {
		p.field("", Plain, field.Description)
	}
	if len(field.Choices) > 0 {
		p.field("choices", Cyan, strings.Join(field.Choices, ", "))
	}
	if field.Default.Exists() {
		p.field("default", Plain, field.Default.String())
	}
	for {
		line, err := p.read(ctx, "> ")
		if err != nil || line == "" && (field.Default.Exists() || !field.Required) {
			return field.Default.Value(), err
		}
		value, err := parseField(line, field.Type, field.Choices)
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
