package extension

import (
	"encoding/json"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// In puts a new function into a namespace.
func (f Function[Args]) In(namespace, description string) Function[Args] {
	for _, spec := range []*samplerv1.Tool{f.plain, f.selective} {
		spec.Namespace, spec.NamespaceDescription = namespace, description
	}
	return f
}

// JSON returns the text of a value that can be encoded, as a model should read it.
func JSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

// A Timeout bounds how long a model may have a call wait.
type Timeout struct{ Least, Usual, Most time.Duration }

// Wait returns a sleep of as many milliseconds as a model has asked for, within the bounds. Give it a subject to end it sooner.
func (t Timeout) Wait(ms *float64) *spindlev1.Wait {
	length := t.Usual
	if ms != nil {
		length = time.Duration(min(max(*ms, float64(t.Least.Milliseconds())), float64(t.Most.Milliseconds()))) * time.Millisecond
	}
	return &spindlev1.Wait{EndTime: timestamppb.New(time.Now().Add(length))}
}
