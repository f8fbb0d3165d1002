package api_test

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// inbox returns the ids on each page.
func (c caller) inbox(size int32) (pages [][]string) {
	for request := (&spindlev1.ListInboxRequest{PageSize: size}); ; {
		page, ids := must(c.threads.ListInbox(c.tb.Context(), request))(c.tb), []string{}
		for _, thread := range page.GetThreads() {
			ids = append(ids, thread.GetId())
		}
		if pages, request.PageToken = append(pages, ids), page.GetNextPageToken(); request.GetPageToken() == "" {
			return pages
		}
	}
}

func (c chat) spans(turnID string) (timeline *spindlev1.Timeline, told []string) {
	timeline = must(c.threads.GetTimeline(c.tb.Context(), &spindlev1.GetTimelineRequest{ThreadId: c.id, TurnId: turnID}))(c.tb)
	for _, span := range timeline.GetSpans() {
		told = append(told, fmt.Sprint(span.GetKind(), " ", span.GetName(), " ", span.GetStep(), " open=", span.GetEndTime() == nil))
	}
	return timeline, told
}

func TestTheInboxHasWhatWaitsAndATimelineSaysForHowLong(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, steps(reply{scripted.Text("I will look."), scripted.Command("true")}))
	first, other, unlisted := c.guarded(c.folder(), 0, untrusted), c.guarded(c.folder(), 0, untrusted),
		c.create(&spindlev1.CreateThreadRequest{Ephemeral: true, Settings: &spindlev1.Settings{Approvals: untrusted}})
	equal(t, "the empty inbox", c.inbox(0), [][]string{{}})
	turnID := first.send("go")
	first.question()
	for _, thread := range []chat{other, unlisted} {
		thread.send("go")
		thread.question()
	}
	equal(t, "the inbox", c.inbox(1), [][]string{{first.id}, {other.id}})
	equal(t, "a neighbour's", c.tenant().inbox(0), [][]string{{}})
	wantCode(t, second(c.threads.ListInbox(t.Context(), &spindlev1.ListInboxRequest{PageToken: "x"})), codes.InvalidArgument, "page_token")

	_, told := first.spans(turnID)
	equal(t, "the open spans", told[2:], []string{"SPAN_KIND_TOOL exec_command 0 open=true", "SPAN_KIND_QUESTION  0 open=true"})
	first.decide(accept)
	turn := first.await(turnID, spindlev1.TurnStatus_TURN_STATUS_COMPLETED)
	equal(t, "the inbox after an answer", c.inbox(0), [][]string{{other.id}})
	timeline, told := first.spans(turnID)
	equal(t, "the spans", told, []string{
		"SPAN_KIND_QUEUE  0 open=false", "SPAN_KIND_SAMPLE  1 open=false", "SPAN_KIND_TOOL exec_command 0 open=false",
		"SPAN_KIND_QUESTION  0 open=false", "SPAN_KIND_SAMPLE  2 open=false",
	})
	contains(t, timeline.GetSpans()[3].GetDetail(), "accepted by ")
	equal(t, "the first token", timeline.GetFirstTokenTime().AsTime().Sub(turn.GetStartTime().AsTime()), time.Duration(turn.GetProfile().GetTimeToFirstTokenMs())*time.Millisecond)

	// These sleep, and come before the thread that asks.
	c.sql(`WITH made AS (INSERT INTO orchestrator.threads (tenant_id, id, internal, ephemeral, epoch, last_seq, busy, parked)
		SELECT tenant_id, lpad(to_hex(n), 32, '0')::uuid, false, false, 1, 1, true, true FROM orchestrator.threads, generate_series(1, 10000) n WHERE id = $1) SELECT 0`, other.id)
	equal(t, "the inbox behind 10,000 busy threads", c.inbox(0), [][]string{{}, {other.id}})
}
