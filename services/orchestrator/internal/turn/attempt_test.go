package turn

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

func TestWhatCountsAsTheFirstToken(t *testing.T) {
	for source, want := range map[string]bool{
		`delta {kind: DELTA_KIND_MESSAGE}`:                       true,
		`delta {kind: DELTA_KIND_REASONING_SUMMARY}`:             true,
		`delta {kind: DELTA_KIND_REASONING text: "x"}`:           true,
		`item_added {item {message {content {text: "x"}}}}`:      true,
		`item_done {item {message {content {text: "x"}}}}`:       true,
		`item_added {item {reasoning {summary: "x"}}}`:           true,
		`item_done {item {reasoning {summary: "" content:"x"}}}`: true,
		`item_added {item {tool_call {}}}`:                       true,
		`item_done {item {tool_call {freeform: true}}}`:          true,

		`item_added {item {message {}}}`:                                false,
		`item_done {item {message {content {text: ""}}}}`:               false,
		`item_done {item {reasoning {summary: "" opaque {data: "x"}}}}`: false,
		`item_done {item {tool_output {content {text: "x"}}}}`:          false,
		`completed {}`: false,
		`failed {}`:    false,
	} {
		event := &samplerv1.SampleEvent{}
		if err := prototext.Unmarshal([]byte(source), event); err != nil {
			t.Fatal(err)
		}
		if got := countsAsToken(event); got != want {
			t.Errorf("%s counts: %v", source, got)
		}
	}
}

func TestAnItemKeepsItsFirstStartTime(t *testing.T) {
	var logged bytes.Buffer
	r := &response{
		runner:     &runner{Config: Config{Logger: slog.New(slog.NewTextHandler(&logged, nil))}, info: &extension.Turn{}},
		unfinished: map[int32]*spindlev1.Item{},
	}
	at := func(second int64) *timestamppb.Timestamp { return &timestamppb.Timestamp{Seconds: second} }
	r.begun(0, at(1))
	r.begun(0, at(2))
	if item := r.finished(&samplerv1.ItemDone{}, at(3)); item.GetStartTime().GetSeconds() != 1 || item.GetEndTime().GetSeconds() != 3 || logged.Len() > 0 {
		t.Errorf("item = %v, log = %s", item, &logged)
	}
	if item := r.finished(&samplerv1.ItemDone{}, at(4)); item.GetStartTime().GetSeconds() != 4 || !strings.Contains(logged.String(), "WARN") {
		t.Errorf("an item with no start = %v, log = %s", item, &logged)
	}
}

func TestRequestsAndStreamsHaveTheirOwnRetries(t *testing.T) {
	policy := retryPolicy{model: &samplerv1.Model{RequestMaxRetries: 3, StreamMaxRetries: 1}}
	for _, want := range []time.Duration{200, 400, 800} {
		want *= time.Millisecond
		if next, err := policy.decide(&samplerv1.Failure{Retryable: true}, prompt.Prompt{}); err != nil || next.delay < want*9/10 || next.delay > want*11/10 {
			t.Errorf("delay = %v (%v), want about %v", next.delay, err, want)
		}
	}
	for i, row := range []struct {
		failure *samplerv1.Failure
		retried bool
	}{
		{&samplerv1.Failure{Retryable: true}, false},
		{&samplerv1.Failure{MidStream: true, Repair: spindlev1.Repair_REPAIR_DROP_IMAGES}, false},
		{&samplerv1.Failure{Retryable: true, MidStream: true, RetryAfter: durationpb.New(24 * time.Hour)}, false},
		{&samplerv1.Failure{Retryable: true, MidStream: true}, true},
		{&samplerv1.Failure{Retryable: true, MidStream: true}, false},
	} {
		if _, err := policy.decide(row.failure, prompt.Prompt{}); (err == nil) != row.retried {
			t.Errorf("failure %d gave %v", i, err)
		}
	}
}
