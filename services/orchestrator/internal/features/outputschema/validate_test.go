package outputschema

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/captest"
)

func TestNoSchemaMakesValidationEndless(t *testing.T) {
	captest.Cap(t)
	doubling := map[string]any{"d60": map[string]any{"type": "number"}}
	for i := range 60 {
		next := map[string]any{"$ref": fmt.Sprintf("#/$defs/d%d", i+1)}
		doubling[fmt.Sprint("d", i)] = map[string]any{"allOf": []any{next, next}}
	}
	check := func(fields map[string]any) error {
		schema, err := structpb.NewStruct(fields)
		if err != nil {
			t.Fatal(err)
		}
		return validate(schema, structpb.NewNumberValue(1))
	}
	if err := check(map[string]any{"$ref": "#/$defs/d0", "$defs": doubling}); !errors.Is(err, errTooComplex) {
		t.Errorf("a schema that doubles 60 times gave %v", err)
	}
	if err := check(map[string]any{"$ref": "#"}); err == nil {
		t.Error("a schema that refers to itself was satisfied")
	}
}

func TestAnAnswersNestingIsBounded(t *testing.T) {
	captest.Cap(t)
	nested := func(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }
	if _, err := parse(nested(maxAnswerDepth / 2)); err != nil {
		t.Error(err)
	}
	if _, err := parse(nested(5000)); err == nil {
		t.Error("an answer too deep to be read back was taken")
	}
}
