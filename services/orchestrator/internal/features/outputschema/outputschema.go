// Package outputschema holds a turn's answer to the JSON Schema that its input gave.
// Providers are asked to keep to the schema too, but are not trusted to.
package outputschema

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	maxSchemaBytes  = 128 << 10
	maxRejections   = 2
	maxProblemBytes = 2000
	// maxAnswerDepth keeps a stored answer far within protobuf's own limit on nesting.
	maxAnswerDepth = 100
)

// Register adds the hooks.
func Register(registry *extension.Registry) {
	registry.Admitters = append(registry.Admitters, admit)
	registry.Reviewers = append(registry.Reviewers, review)
	registry.TurnEnding = append(registry.TurnEnding, func(_ context.Context, turn *extension.Turn, ending *extension.Ending) {
		if turn.OutputSchema != nil && ending.Record.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_COMPLETED {
			ending.Record.Output, _ = parse(ending.Record.GetAnswer()) // It has passed its review.
		}
	})
}

func admit(_ context.Context, _ extension.Thread, input *spindlev1.Input) error {
	schema := input.GetOutputSchema()
	if schema == nil {
		return nil
	}
	if proto.Size(schema) > maxSchemaBytes || depth(structpb.NewStructValue(schema)) > maxAnswerDepth {
		return fault.Invalid("output_schema", "it may have at most %d KiB and %d levels", maxSchemaBytes>>10, maxAnswerDepth)
	}
	if _, err := compile(schema); err != nil {
		return fault.Invalid("output_schema", "it is not a usable JSON Schema: %s", problem(err))
	}
	return nil
}

func review(_ context.Context, turn *extension.Turn, answer extension.Answer) (feedback string, err error) {
	if turn.OutputSchema == nil {
		return "", nil
	}
	value, mismatch := parse(answer.Text)
	if mismatch == nil {
		mismatch = validate(turn.OutputSchema, value)
	}
	switch {
	case mismatch == nil:
		return "", nil
	case answer.Rejections >= maxRejections:
		return "", fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_OUTPUT_SCHEMA, "the answer does not satisfy the output schema: %s", problem(mismatch))
	default:
		return "Your answer does not satisfy the required JSON Schema: " + problem(mismatch) + "\nAnswer again, with the JSON and nothing else.", nil
	}
}

func parse(answer string) (*structpb.Value, error) {
	value := &structpb.Value{}
	if err := (protojson.UnmarshalOptions{RecursionLimit: 2 * maxAnswerDepth}).Unmarshal([]byte(answer), value); err != nil {
		return nil, fmt.Errorf("it is not JSON (%w)", err)
	}
	return value, nil
}

func depth(value *structpb.Value) (deepest int) {
	for _, field := range value.GetStructValue().GetFields() {
		deepest = max(deepest, depth(field))
	}
	for _, element := range value.GetListValue().GetValues() {
		deepest = max(deepest, depth(element))
	}
	return deepest + 1
}

func problem(err error) string { return text.Head(text.OneLine(err.Error()), maxProblemBytes) }
