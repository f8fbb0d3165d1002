package terminal_test

import (
	"context"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/spindle/spindle/frontends/terminal"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A typist enters its lines, one for each prompt.
type typist []string

func (t *typist) ReadLine(_ context.Context, ready func() error) (line string, _ error) {
	if len(*t) == 0 {
		return "", io.EOF
	}
	line, *t = (*t)[0], (*t)[1:]
	return line + "\n", ready()
}

func TestAServersFormIsFilledInFieldByField(t *testing.T) {
	question := &spindlev1.Question{Kind: &spindlev1.Question_McpElicitation{McpElicitation: &spindlev1.McpElicitation{Schema: `{"required": ["name", "age"], "properties": {
		"name": {"type": "string"}, "age": {"type": "integer"}, "note": {"type": "string"}, "sure": {"type": "boolean", "default": true},
		"colours": {"type": "array", "items": {"enum": ["red", "blue"]}}}}`}}}
	var out strings.Builder
	ask := func(lines ...string) *spindlev1.Answer {
		return terminal.NewPrompter(new(typist(lines)), &out, func() terminal.Look { return terminal.Look{Width: 80} }).Ask(t.Context(), question, nil)
	}
	got := ask("y", "", "Ada", "1.5", "36", "", "", "green", "red, blue").GetContent().AsMap()
	if want := map[string]any{"name": "Ada", "age": 36.0, "sure": true, "colours": []any{"red", "blue"}}; !reflect.DeepEqual(got, want) {
		t.Errorf("the form has %v, want %v:\n%s", got, want, &out)
	}
	if answer := ask("y", "Ada"); answer.GetDecision() != spindlev1.Decision_DECISION_DECLINE {
		t.Errorf("a form that was left half done gave %v", answer)
	}
}

func TestMcpQuestionsSayWhoAsks(t *testing.T) {
	const reason = "The sub-agent /root/a asks."
	for _, question := range []*spindlev1.Question{
		{Reason: reason, Kind: &spindlev1.Question_McpTool{McpTool: &spindlev1.McpToolApproval{}}},
		{Reason: reason, Kind: &spindlev1.Question_McpElicitation{McpElicitation: &spindlev1.McpElicitation{}}},
	} {
		var out strings.Builder
		terminal.NewPrompter(&typist{"n"}, &out, func() terminal.Look { return terminal.Look{Width: 80} }).Ask(t.Context(), question, nil)
		if !strings.Contains(out.String(), reason) {
			t.Errorf("the reason is missing from:\n%s", &out)
		}
	}
}
