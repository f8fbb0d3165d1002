package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A Tool is what the model is shown together with what then runs, so the two cannot disagree.
type Tool struct {
	Spec *samplerv1.Tool
	// Parallel says whether a call may run beside other parallel ones. Without it, each runs alone, in its turn.
	Parallel func(*spindlev1.ToolCall) bool
	// OnExecutor has each call addressed to an executor as it is logged, since it is likely to have an effect there.
	OnExecutor bool
	// ForUser marks a tool that only users call. The model is not shown it.
	ForUser bool
	// Deferred marks a tool that can be called, though the model is not shown it.
	Deferred bool
	// Direct marks a tool that a script cannot call, and that the model is therefore shown in every tool mode.
	Direct bool
	// Nests marks a tool whose calls only wait for those that they have put into the turn's Nest. The turn is parked if those are held up.
	Nests bool
	// Returns is the TypeScript type of what a script gets from it. The default is string.
	Returns string
	// Family stands for its name in metrics. A tool whose name a tenant chooses must have one.
	Family string
	// Run returns a result's parts and detail. The text of its error goes to the
	// model, and a *fault.Turn also fails the turn. After a takeover it is called
	// again for the same call, so any effect must be idempotent on the call's id.
	Run func(context.Context, Call) (*spindlev1.ToolResult, error)
}

// Always is the Parallel of a tool whose calls never conflict.
func Always(*spindlev1.ToolCall) bool { return true }

// A Call is a logged request to run a tool.
type Call struct {
	ID string
	*spindlev1.ToolCall
	CallLog
	// Preview takes output that followers should see before the result.
	Preview io.Writer
}

// Object returns the arguments of a tool that passes them on unread, if they are a JSON object.
func (c Call) Object() (string, error) {
	arguments := cmp.Or(strings.TrimSpace(c.GetArguments()), "{}")
	if !strings.HasPrefix(arguments, "{") || !json.Valid([]byte(arguments)) {
		return "", fmt.Errorf("bad arguments for %s: they must be a JSON object", c.GetName())
	}
	return arguments, nil
}

// A CallLog is a call's way to the log. A call that is run again after a takeover gets the same answers from it.
type CallLog interface {
	// Ask waits for the answer of an Approver or a person, for as long as the turn lasts.
	Ask(context.Context, *spindlev1.Question) (*spindlev1.Answer, error)
	// Wait returns once a wait, which must have its end time, has ended. A turn whose calls only ask or wait is parked: their
	// contexts end, and each is run again when one can go on. It then finds its waits as they were first logged.
	Wait(context.Context, *spindlev1.Wait) (*thread.Wake, error)
	// Unreached returns the next question that this call put under an earlier owner and has not put again, or nil.
	Unreached() *spindlev1.Question
	// Effect returns what the call may have an executor do next. It has one, and one more after each question.
	Effect() *sandbox.Effect
}

// ErrDeclined reports that a call was refused its approval.
var ErrDeclined = errors.New("declined, and not run")

// Accepted reports whether an answer is a yes.
func Accepted(answer *spindlev1.Answer) bool {
	return slices.Contains([]spindlev1.Decision{
		spindlev1.Decision_DECISION_ACCEPT, spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD, spindlev1.Decision_DECISION_ACCEPT_PREFIX,
	}, answer.GetDecision())
}

// TextResult returns a result that shows the model some text.
func TextResult(text string) *spindlev1.ToolResult {
	return &spindlev1.ToolResult{Parts: []*spindlev1.Part{{Kind: &spindlev1.Part_Text{Text: text}}}}
}

// StructuredResult returns a result that shows the model a value as JSON, and gives a script the value itself.
func StructuredResult(value any) *spindlev1.ToolResult {
	result := TextResult(JSON(value))
	result.Structured = true
	return result
}

// ValueOf returns the JSON that a program gets in place of a result's text, or nil.
func ValueOf(result *spindlev1.ToolResult) json.RawMessage {
	switch {
	case result.GetWithheld():
	case result.GetMcp() != nil:
		return json.RawMessage(result.GetMcp().GetJson())
	case result.GetStructured():
		return json.RawMessage(TextOf(result))
	}
	return nil
}

// TextOf returns a result's texts, each on its own line.
func TextOf(result *spindlev1.ToolResult) string {
	var texts []string
	for _, part := range result.GetParts() {
		if part.GetText() != "" {
			texts = append(texts, part.GetText())
		}
	}
	return strings.Join(texts, "\n")
}

// InEnvironment is embedded in a tool's arguments to let a call choose its environment.
// The model is shown that parameter only if it has a choice.
type InEnvironment struct {
	EnvironmentID string `json:"environment_id,omitempty" jsonschema:"The environment to use. The default is the first."`
}

// A Function is a tool that takes a JSON object, whose schema comes from Args.
// A field is required unless it is omitempty, and its jsonschema tag describes it.
type Function[Args any] struct {
	required, names  []string
	plain, selective *samplerv1.Tool
}

// NewFunction derives a function's schema, which adjust may refine. It panics if Args has none.
func NewFunction[Args any](name, description string, adjust ...func(*jsonschema.Schema)) Function[Args] {
	schema, err := jsonschema.For[Args](nil)
	if err != nil {
		panic(err)
	}
	dropNullTypes(schema)
	for _, refine := range adjust {
		refine(schema)
	}
	spec := func() *samplerv1.Tool {
		parameters, err := json.Marshal(schema)
		if err != nil {
			panic(err)
		}
		return &samplerv1.Tool{Name: name, Description: description, Input: &samplerv1.Tool_Parameters{Parameters: parameters}}
	}
	function := Function[Args]{required: schema.Required, names: slices.Collect(maps.Keys(schema.Properties)), selective: spec()}
	delete(schema.Properties, "environment_id")
	schema.PropertyOrder = slices.DeleteFunc(schema.PropertyOrder, func(property string) bool { return property == "environment_id" })
	function.plain = spec()
	return function
}

// dropNullTypes turns ["null", T], which pointers and slices come out as and some providers refuse, into T.
func dropNullTypes(schema *jsonschema.Schema) {
	if len(schema.Types) == 2 {
		schema.Type, schema.Types = schema.Types[1], nil
	}
	for _, property := range schema.Properties {
		dropNullTypes(property)
	}
	if schema.Items != nil {
		dropNullTypes(schema.Items)
	}
}

// Spec returns the function as a turn's model is shown it.
func (f Function[Args]) Spec(turn *Turn) *samplerv1.Tool {
	if len(turn.Environments) > 1 {
		return f.selective
	}
	return f.plain
}

// Plain returns a function that has no choice of environments.
func (f Function[Args]) Plain() *samplerv1.Tool { return f.plain }

// Bind returns a Tool's Run, which hands bad arguments back to the model.
func (f Function[Args]) Bind(run func(context.Context, Call, Args) (*spindlev1.ToolResult, error)) func(context.Context, Call) (*spindlev1.ToolResult, error) {
	return func(ctx context.Context, call Call) (*spindlev1.ToolResult, error) {
		args, err := f.parse(call.GetArguments())
		if err != nil {
			return nil, fmt.Errorf("bad arguments for %s: %w", f.plain.GetName(), err)
		}
		return run(ctx, call, args)
	}
}

func (f Function[Args]) parse(arguments string) (args Args, err error) {
	arguments = cmp.Or(strings.TrimSpace(arguments), "{}")
	var given map[string]json.RawMessage
	if err := json.Unmarshal([]byte(arguments), &given); err != nil {
		return args, fmt.Errorf("they must be a JSON object: %w", err)
	}
	for _, name := range f.required {
		if value := given[name]; value == nil || string(value) == "null" {
			return args, fmt.Errorf("%q is required", name)
		}
	}
	for name := range given { // The decoder would take a name in any case, and a guard looks for it in one.
		if !slices.Contains(f.names, name) {
			return args, fmt.Errorf("unknown field %.80q", name)
		}
	}
	decoder := json.NewDecoder(strings.NewReader(arguments))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&args)
	return args, err
}
