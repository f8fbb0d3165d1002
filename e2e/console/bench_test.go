package console_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// BenchmarkPages loads each page in the browser, for a tenant with half as many threads as its longest has items.
// That thread's are all in one turn, which is the worst for its waterfall.
func BenchmarkPages(b *testing.B) {
	w := newWorld(b)
	for _, items := range []int{1000, 10_000} {
		m := w.newTeam(b, fmt.Sprint("items-", items), nil)
		for i := range items / 2 {
			m.start("", &spindlev1.CreateThreadRequest{Name: fmt.Sprint("thread ", i), NoEnvironment: true})
		}
		threadID := m.start("", &spindlev1.CreateThreadRequest{NoEnvironment: true})
		if turn := m.ask(threadID, say(w.script(m.name, planning(items)...))); int(turn.GetProfile().GetSamplingRequestCount()) != items/100+1 {
			b.Fatalf("the turn is %.1000s", turn)
		}
		for _, page := range [][2]string{
			{"threads", "/console/threads"},
			{"search", "/console/threads?q=nothing"},
			{"inbox", "/console/inbox"},
			{"charts", "/console/charts"},
			{"thread", threadPath(threadID)},
			{"explain", fmt.Sprint(threadPath(threadID), "/steps/", items/100)},
		} {
			b.Run(fmt.Sprint(page[0], "/", items), func(b *testing.B) {
				tab, server := m.tab, 0.0
				tab.t = b
				for b.Loop() {
					tab.open(page[1])
					server += must(strconv.ParseFloat(tab.text(`((n) => n.responseStart - n.requestStart)(performance.getEntriesByType("navigation")[0])`), 64))(b)
				}
				tab.misses("a", "Back to the threads")
				b.ReportMetric(server/float64(b.N), "server-ms/op")
			})
		}
	}
}

// planning returns steps that make a hundred items each.
func planning(items int) []reply {
	steps := make([]reply, items/100)
	for i := range items / 2 {
		steps[i/50] = append(steps[i/50], scripted.Call("update_plan", args{"plan": []args{{"step": fmt.Sprint("Step ", i), "status": "pending"}}}))
	}
	for i := range steps {
		steps[i] = append(steps[i], scripted.Usage(scripted.Tokens{Input: 10_000, Output: 100})) // So that nothing is compacted.
	}
	return steps
}
