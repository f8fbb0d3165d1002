package timeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/timeline"
)

// record applies one event a second, from the first, to a turn that was accepted at zero.
func record(t *testing.T, events ...string) *spindlev1.Timeline {
	t.Helper()
	recorder := timeline.NewRecorder(&spindlev1.Turn{Id: "t", FirstStep: 7, CreateTime: &timestamppb.Timestamp{}, StartTime: &timestamppb.Timestamp{Seconds: 1}})
	for i, text := range events {
		event := &spindlev1.Event{}
		if err := prototext.Unmarshal([]byte(text), event); err != nil {
			t.Fatal(err)
		}
		if event.Time = (&timestamppb.Timestamp{Seconds: int64(i + 1)}); event.GetTurnId() == "" {
			event.TurnId = "t"
		}
		if item := event.GetItemCompleted(); item != nil {
			item.EndTime = event.GetTime()
		}
		recorder.Apply(event)
	}
	return recorder.Timeline(time.Unix(99, 0))
}

func TestEventsBecomeSpans(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ events, want []string }{
		"a retry": {
			[]string{`step_started {}`, `step_retried {error {message: "busy"} delay {seconds: 1}}`, `turn_id: "other" turn_queued {}`, `step_completed {}`},
			[]string{"2-3 SAMPLE 7 busy failed", "3-4 WAIT 0 before a retry", "4-5 SAMPLE 7"},
		},
		"an interrupt before a retry": {
			[]string{`step_started {}`, `step_retried {delay {seconds: 9}}`, `turn_ended {}`},
			[]string{"2-3 SAMPLE 7 failed", "3-4 WAIT 0 before a retry"},
		},
		"an overflow": {
			[]string{`step_started {}`, `step_retried {given_up: true}`, `step_started {compaction: COMPACTION_REASON_OVERFLOW}`, `step_completed {}`},
			[]string{"2-3 SAMPLE 7 failed", "4-5 COMPACTION 8"},
		},
		"an owner that dies": {
			[]string{`step_started {}`, `warning {}`, `turn_resumed {}`, `step_started {}`},
			[]string{"2-3 SAMPLE 7 failed", "3-4 WAIT 0 for a new owner", "5-0 SAMPLE 8"},
		},
		"a call that is parked and declined": {
			[]string{
				`item_completed {id: "c" tool_call {name: "exec_command" arguments: '{"cmd": "a\\n b"}'}}`, `question_asked {id: "q" decided_by: "a hook"}`,
				`turn_suspended {parked: true}`, `question_answered {question_id: "q" answer {decision: DECISION_DECLINE}}`, `turn_resumed {}`,
				`item_completed {tool_result {call_id: "c" status: TOOL_STATUS_DECLINED}}`,
			},
			[]string{"2-7 TOOL 0 exec_command a b failed", "3-5 QUESTION 0 declined by a hook failed"},
		},
		"waits and a hook that the turn outlives": {
			[]string{`executor_wait {reason: "full"}`, `executor_wait {}`, `hook_started {id: "h" name: "lint"}`, `turn_ended {}`},
			[]string{"2-3 WAIT 0 full", "4-5 HOOK 0 lint"},
		},
	} {
		var got []string
		for _, s := range record(t, append([]string{`turn_started {}`}, c.events...)...).GetSpans() {
			told := fmt.Sprintln(fmt.Sprintf("%d-%d", s.GetStartTime().GetSeconds(), s.GetEndTime().GetSeconds()),
				strings.TrimPrefix(s.GetKind().String(), "SPAN_KIND_"), s.GetStep(), s.GetName(), s.GetDetail(), map[bool]string{true: "failed"}[s.GetFailed()])
			got = append(got, strings.Join(strings.Fields(told), " "))
		}
		if diff := cmp.Diff(append([]string{"0-1 QUEUE 0"}, c.want...), got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestATimelineIsBounded(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	var events []string
	for range 2100 {
		events = append(events, `step_started {}`, `warning {message: "w"}`)
	}
	if got := record(t, events...); len(got.GetSpans()) != 2000 || got.GetOmittedSpans() != 101 || len(got.GetWarnings()) != 100 || len(got.GetRemarks()) != 200 {
		t.Errorf("%d spans, %d omitted, %d warnings, %d remarks", len(got.GetSpans()), got.GetOmittedSpans(), len(got.GetWarnings()), len(got.GetRemarks()))
	}
	long := `warning {message: "` + strings.Repeat("w", 400_000) + `"}`
	if got := record(t, long, long, long).GetRemarks(); len(got) != 2 || got[1].GetTime().GetSeconds() != 3 {
		t.Errorf("%d long remarks are kept, or not the newest", len(got))
	}
}
