package width_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// fillWithItems makes turns of an input, calls with their results, and an answer. A step has up to 50 calls.
func fillWithItems(s *site, turns int) {
	var steps []scripted.Reply
	for i := range s.size/turns/2 - 1 {
		if i%50 == 0 {
			steps = append(steps, nil)
		}
		steps[i/50] = append(steps[i/50], scripted.Call("update_plan", object{"plan": []object{{"step": fmt.Sprint("Step ", i), "status": "pending"}}}))
	}
	s.thread = s.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{ModelContextWindow: 100_000_000}})
	for range turns {
		s.turn = s.say(s.thread.GetId(), s.script("Plan", steps...))
	}
}

// BenchmarkItems has a thread of 1,000 and 10,000 items, which has never been compacted.
func BenchmarkItems(b *testing.B) {
	b.Run("many-turns", func(b *testing.B) { timeItems(b, func(s *site) int { return s.size / 20 }) })
	b.Run("one-turn", func(b *testing.B) { timeItems(b, func(*site) int { return 1 }) })
}

func timeItems(b *testing.B, turns func(*site) int) {
	p := newPair(b, 1000, func(s *site) { fillWithItems(s, turns(s)) })
	for _, order := range []string{"oldest", "newest"} {
		p.time("grpc/page-"+order, func(s *site) {
			page, err := s.Client.Threads.ListItems(s.b.Context(), &spindlev1.ListItemsRequest{ThreadId: s.thread.GetId(), NewestFirst: order == "newest"})
			must(s.b, err)
			expect(s.b, "items", len(page.GetItems()), 50)
		})
	}
	p.time("grpc/replay-all", func(s *site) {
		for event, err := range s.Client.Follow(s.b.Context(), s.thread.GetId(), 0) {
			if must(s.b, err); event.GetTurnEnded().GetId() == s.turn.GetId() {
				return
			}
		}
	})
	p.time("grpc/fork", func(s *site) {
		_, err := s.Client.Threads.ForkThread(s.b.Context(), &spindlev1.ForkThreadRequest{ThreadId: s.thread.GetId()})
		must(s.b, err)
	})
	p.time("rest/page", func(s *site) { s.get("/v1/threads/"+s.thread.GetId()+"/items", "Step 1") })
	p.time("rest/turns", func(s *site) { s.get("/v1/threads/"+s.thread.GetId()+"/turns?page_size=10", "Done.") })
	p.time("rest/replay-all", func(s *site) { s.get("/v1/threads/"+s.thread.GetId()+"/events?until_idle=true", s.turn.GetId()) })
	p.time("codex/page", func(s *site) {
		expect(s.b, "turns", s.codex("thread/turns/list", object{"threadId": s.thread.GetId(), "limit": 5}).Get("data.#").Int(), int64(min(5, turns(s))))
	})
	for _, whole := range []bool{false, true} {
		p.time(map[bool]string{false: "codex/resume", true: "codex/resume-all"}[whole], func(s *site) {
			resumed := s.codex("thread/resume", object{"threadId": s.thread.GetId(), "excludeTurns": !whole})
			expect(s.b, "all turns", int(resumed.Get("thread.turns.#").Int()) == turns(s), whole)
			s.codex("thread/unsubscribe", object{"threadId": s.thread.GetId()})
		})
	}
	p.time("cli/explain-all", func(s *site) { s.cli("Cached prefix", "explain", s.thread.GetId()) })
	p.time("cli/export-all", func(s *site) {
		must(s.b, os.RemoveAll(s.user.Path("thread.zip")))
		s.cli("", "export", s.thread.GetId(), s.user.Path("thread.zip"))
	})
	p.time("cli/import-all", func(s *site) { s.cli("", "import", s.user.Path("thread.zip")) })
	p.time("cli/waterfall", func(s *site) { s.cli("update_plan", "waterfall", s.thread.GetId()) })
	p.time("console/thread", func(s *site) { s.get("/console/threads/"+s.thread.GetId(), "Done.") })
	p.measure("grpc/turn", func(s *site) time.Duration { return s.ownTime(s.thread.GetId()) })
	p.measure("grpc/turn-after-restart", func(s *site) time.Duration {
		s.restart()
		return s.ownTime(s.thread.GetId())
	})
}

// ownTime is that of a short turn, less what the model took to read its prompt.
func (s *site) ownTime(threadID string) time.Duration {
	s.modelTime.Store(0)
	return timed(func() { s.say(threadID, "Hello") }) - time.Duration(s.modelTime.Load())
}
