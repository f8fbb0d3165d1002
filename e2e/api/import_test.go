package api_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestAThreadStartsWithAHistory(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, obey)
	source, tenant := c.newThread(), c.team(nil)
	note := &spindlev1.Part{Kind: &spindlev1.Part_File{File: &spindlev1.Attachment{Name: "note", Data: []byte("attached")}}}
	turn := source.await(source.submit(&spindlev1.Input{Text: "echo $((6*7))", Parts: []*spindlev1.Part{note}}, 0).GetTurnId(), spindlev1.TurnStatus_TURN_STATUS_COMPLETED)
	turn.StartTime, turn.EndTime = &timestamppb.Timestamp{Seconds: 1}, &timestamppb.Timestamp{Seconds: 2}
	sound, last := &spindlev1.History{Turns: []*spindlev1.PastTurn{{Turn: turn, Items: source.items()}}, Blobs: map[string][]byte{}}, len(source.items())-1
	var attached string
	for _, item := range source.items() {
		for _, part := range item.GetUserMessage().GetParts() {
			attached += part.GetFile().GetSha256()
		}
	}
	sound.Blobs[attached] = []byte("attached")

	for want, spoil := range map[string]func(*spindlev1.History, *spindlev1.PastTurn){
		"turns[0].turn.status": func(_ *spindlev1.History, p *spindlev1.PastTurn) {
			p.Turn.Status = spindlev1.TurnStatus_TURN_STATUS_RUNNING
		},
		"turns[1].turn.id": func(h *spindlev1.History, p *spindlev1.PastTurn) { h.Turns = append(h.Turns, p) },
		"items[0].id":      func(_ *spindlev1.History, p *spindlev1.PastTurn) { p.Items[0].Id = "\x00" },
		"needs a kind":     func(_ *spindlev1.History, p *spindlev1.PastTurn) { p.Items[0].Kind = nil },
		"needs a result":   func(_ *spindlev1.History, p *spindlev1.PastTurn) { p.Items = p.GetItems()[:last-1] },
		"an earlier call":  func(_ *spindlev1.History, p *spindlev1.PastTurn) { p.Items = p.GetItems()[last-1:] },
		"history.blobs":    func(h *spindlev1.History, _ *spindlev1.PastTurn) { h.Blobs[attached] = []byte("other") },
		"64 MiB":           func(_ *spindlev1.History, p *spindlev1.PastTurn) { p.Turn.Answer = strings.Repeat("x", 64<<20) },
		"100000 turns":     func(_ *spindlev1.History, p *spindlev1.PastTurn) { p.Items = make([]*spindlev1.Item, 100_000) },
		"image": func(_ *spindlev1.History, p *spindlev1.PastTurn) {
			p.Items[last-1].GetToolResult().Parts = []*spindlev1.Part{{Kind: &spindlev1.Part_Image{Image: &spindlev1.Attachment{Sha256: attached}}}}
		},
	} {
		spoilt := proto.CloneOf(sound)
		spoil(spoilt, spoilt.GetTurns()[0])
		wantCode(t, second(tenant.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{History: spoilt})), codes.InvalidArgument, want)
	}
	equal(t, "threads", c.sql("SELECT count(*) FROM orchestrator.threads WHERE tenant_id = $1", tenant.id), 0)

	moved := tenant.create(&spindlev1.CreateThreadRequest{History: sound})
	if got := moved.get(); got.GetPreview() != "echo $((6*7))" || got.GetUpdateTime().AsTime().Before(got.GetCreateTime().AsTime()) {
		t.Errorf("the thread is %v", got)
	}
	equal(t, "what it has spent", c.sql("SELECT count(*) FROM orchestrator.tenant_spend WHERE tenant_id = $1", tenant.id), 0)
	c.restart(c.orchestrator)
	contains(t, moved.ask("cat /inputs/*/note").GetAnswer(), "attached")
	contains(t, string(c.lastRequest().Body), "echo $((6*7))", `42\n`)
	fork := must(tenant.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: moved.id, LastTurnId: turn.GetId()}))(t)
	equal(t, "a fork's items", len(chat{tenant.caller, fork.GetId()}.items()), last+1)
	must(tenant.threads.GetTimeline(t.Context(), &spindlev1.GetTimelineRequest{ThreadId: moved.id, TurnId: turn.GetId()}))(t)
}
