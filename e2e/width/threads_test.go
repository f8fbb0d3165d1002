package width_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// few is how many threads have a question, and how many each narrow filter finds.
const few = 10

// copyThread makes $2 copies of the thread $1, a second apart, each with an id and a name of its own.
const copyThread = `
WITH copies AS (
    SELECT i, now() - make_interval(secs => i) AS made, md5(i::text) AS name,
           (lpad(to_hex((extract(epoch FROM now())::bigint - i) * 1000), 12, '0') || '70008' || left(md5(i::text), 15))::uuid AS id
    FROM generate_series($2::int, 1, -1) i
), labels AS (
    INSERT INTO orchestrator.thread_labels
    SELECT l.tenant_id, copies.id, l.label FROM orchestrator.thread_labels l, copies WHERE l.thread_id = $1
)
INSERT INTO orchestrator.threads
SELECT made.* FROM orchestrator.threads t, copies, jsonb_populate_record(t, jsonb_build_object(
    'id', copies.id, 'updated_at', copies.made, 'owner', NULL,
    'summary', decode(replace(replace(encode(t.summary, 'escape'), t.id::text, copies.id::text), repeat('x', 32), copies.name), 'escape'),
    'search_text', decode(replace(encode(t.search_text, 'escape'), repeat('x', 32), copies.name), 'escape'))) made
WHERE t.id = $1`

func fillWithThreads(s *site) {
	s.thread = s.create(&spindlev1.CreateThreadRequest{Name: "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx", Labels: map[string]string{"team": "all"}, NoEnvironment: true})
	s.say(s.thread.GetId(), "Find out why the nightly build of the billing service fails on arm64, mend it, and add a test that would have caught it.")
	expect(s.b, "copies", s.sql(copyThread, s.thread.GetId(), s.size), int64(s.size))
	for i := range few {
		shelved := s.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})
		s.say(shelved.GetId(), "Hello")
		_, err := s.Client.Threads.UpdateThread(s.b.Context(), &spindlev1.UpdateThreadRequest{ThreadId: shelved.GetId(), Archived: new(true)})
		must(s.b, err)
		asking := s.create(&spindlev1.CreateThreadRequest{
			Name: fmt.Sprint("Needle ", i), Labels: map[string]string{"team": "all", "ticket": "7"},
			Settings: &spindlev1.Settings{Attended: new(true), Approvals: &spindlev1.Approvals{Policy: spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED}},
			Input:    &spindlev1.Input{Text: s.script("Ask", scripted.Reply{scripted.Command("touch asked")})},
		})
		for event, err := range s.Client.Follow(s.b.Context(), asking.GetId(), 0) {
			if must(s.b, err); event.GetQuestionAsked() != nil {
				break
			}
		}
	}
}

// BenchmarkThreads has one tenant with 10,000 and 100,000 threads. Every answer is the same size at both.
func BenchmarkThreads(b *testing.B) {
	p := newPair(b, 10_000, fillWithThreads)
	for _, list := range []struct {
		name    string
		request *spindlev1.ListThreadsRequest
		want    int
	}{
		{"all", &spindlev1.ListThreadsRequest{}, 50},
		{"running", &spindlev1.ListThreadsRequest{State: spindlev1.ThreadState_THREAD_STATE_RUNNING}, few},
		{"archived", &spindlev1.ListThreadsRequest{State: spindlev1.ThreadState_THREAD_STATE_ARCHIVED}, few},
		{"common-label", &spindlev1.ListThreadsRequest{Label: []string{"team=all"}}, 50},
		{"rare-label", &spindlev1.ListThreadsRequest{Label: []string{"team=all", "ticket=7"}}, few},
		{"running-with-label", &spindlev1.ListThreadsRequest{State: spindlev1.ThreadState_THREAD_STATE_RUNNING, Label: []string{"team=all"}}, few},
		{"common-text", &spindlev1.ListThreadsRequest{Search: "Billing service"}, 50},
		{"rare-text", &spindlev1.ListThreadsRequest{Search: "needle"}, few},
	} {
		for _, order := range []string{"", "-by-update"} {
			list.request.ByUpdateTime = order != ""
			p.time("grpc/"+list.name+order, func(s *site) {
				listed, err := s.Client.Threads.ListThreads(s.b.Context(), list.request)
				must(s.b, err)
				expect(s.b, "threads", len(listed.GetThreads()), list.want)
			})
		}
	}
	p.time("grpc/inbox", func(s *site) {
		inbox, err := s.Client.Threads.ListInbox(s.b.Context(), &spindlev1.ListInboxRequest{})
		must(s.b, err)
		expect(s.b, "threads", len(inbox.GetThreads()), few)
	})
	p.time("grpc/stuck", func(s *site) {
		stuck, err := s.Client.StuckTurns.ListStuckTurns(s.b.Context(), &spindlev1.ListStuckTurnsRequest{Waiting: true, SilentFor: durationpb.New(0)})
		must(s.b, err)
		expect(s.b, "turns", len(stuck.GetTurns()), few)
	})
	p.time("grpc/create-and-turn", func(s *site) { s.say(s.create(&spindlev1.CreateThreadRequest{NoEnvironment: true}).GetId(), "Hello") })
	p.time("rest/list", func(s *site) { s.get("/v1/threads", "nightly") })
	p.time("rest/usage", func(s *site) { s.get("/v1/usage", "{") })
	p.time("rest/members", func(s *site) { s.get("/v1/members", "ORCHESTRATOR") })
	p.time("codex/list", func(s *site) {
		expect(s.b, "threads", s.codex("thread/list", object{"sortKey": "updated_at"}).Get("data.#").Int(), 25)
	})
	p.time("codex/search", func(s *site) {
		expect(s.b, "threads", s.codex("thread/list", object{"searchTerm": "needle"}).Get("data.#").Int(), few)
	})
	p.time("cli/list", func(s *site) { s.cli("Needle", "thread", "list") })
	p.time("cli/inbox", func(s *site) { s.cli("touch asked", "inbox") })
	p.time("console/list", func(s *site) { s.get("/console/threads", "Needle") })
	p.time("console/search", func(s *site) { s.get("/console/threads?q=needle", "Needle") })
	p.time("console/inbox", func(s *site) { s.get("/console/inbox", "touch asked") })
	p.time("console/cluster", func(s *site) { s.get("/console/cluster", "rchestrator") })
	p.measure("idle-second", idleSecond)
}
