package api_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/scripted"
)

// BenchmarkFirstRequest times warm turns from their input to their first request, by turns
// in an empty repository and in one of 50,000 files with 200 skills. The ratio should be at most 2.
func BenchmarkFirstRequest(b *testing.B) {
	arrivals := make(chan time.Time, 1)
	c := newCluster(b, func(*scripted.Request) reply {
		arrivals <- time.Now()
		return done
	})
	empty, large := c.folder(), c.folder("AGENTS.md", strings.Repeat("Keep to this rule.\n", 200))
	for i := range 50_000 {
		writeFile(b, large, fmt.Sprintf("src/%d/%d.txt", i/100, i), "")
	}
	for i := range 200 {
		front := fmt.Sprintf("---\ndescription: %s\n---\n", strings.Repeat("Use it for such tasks. ", 8))
		writeFile(b, large, fmt.Sprintf(".agents/skills/skill-%d/SKILL.md", i), front+strings.Repeat("Take this step.\n", 200))
	}
	var threads []chat
	for _, dir := range []string{empty, large} {
		commit := exec.CommandContext(b.Context(), "sh", "-ec", "git init -q; git add .; git -c user.name=a -c user.email=a@a.test -c gc.auto=0 commit -qm one --allow-empty; sync")
		commit.Dir = dir
		check(b, commit.Run())
		threads = append(threads, c.threadIn(dir))
	}
	timeTurn := func(thread chat) time.Duration {
		began := time.Now()
		thread.ask("go")
		return (<-arrivals).Sub(began)
	}
	for range 5 {
		timeTurn(threads[0])
		timeTurn(threads[1])
	}
	equal(b, "skills listed", len(c.catalog()), 200)
	var times [2][]time.Duration
	for b.Loop() {
		for i, thread := range threads {
			times[i] = append(times[i], timeTurn(thread))
		}
	}
	median := func(of []time.Duration) float64 { return slices.Sorted(slices.Values(of))[len(of)/2].Seconds() * 1000 }
	b.ReportMetric(median(times[0]), "empty-ms")
	b.ReportMetric(median(times[1]), "large-ms")
	b.ReportMetric(median(times[1])/median(times[0]), "ratio")
}
