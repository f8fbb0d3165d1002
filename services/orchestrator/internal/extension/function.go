package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"google.golang.org/protobuf/types/known/timestamppb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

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

// In puts a new function into a namespace.
func (f Function[Args]) In(namespace, description string) Function[Args] {
	for _, spec := range []*samplerv1.Tool{f.plain, f.selective} {
		spec.Namespace, spec.NamespaceDescription = namespace, description
	}
	return f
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

// A Timeout bounds how long a model may have a call wait.
type Timeout struct{ Least, Usual, Most time.Duration }

// Of returns as many milliseconds as a model has asked for, within the bounds.
func (t Timeout) Of(ms *float64) time.Duration {
	if ms == nil {
		return t.Usual
	}
	return time.Duration(min(max(*ms, float64(t.Least.Milliseconds())), float64(t.Most.Milliseconds()))) * time.Millisecond
}

// Wait returns a sleep of that length. Give it a subject to end it sooner.
func (t Timeout) Wait(ms *float64) *spindlev1.Wait {
	return &spindlev1.Wait{EndTime: timestamppb.New(time.Now().Add(t.Of(ms)))}
}
