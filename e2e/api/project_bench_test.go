package api_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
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
		roomy := &spindlev1.Settings{Skills: &spindlev1.SkillSettings{MaxContextTokens: 10_000}}
		threads = append(threads, c.create(&spindlev1.CreateThreadRequest{Environments: bound(dir), Settings: roomy}))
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
	quantile := func(of []time.Duration, n int) float64 {
		return slices.Sorted(slices.Values(of))[len(of)/n].Seconds() * 1000
	}
	b.ReportMetric(quantile(times[0], 2), "empty-ms")
	b.ReportMetric(quantile(times[1], 2), "large-ms")
	b.ReportMetric(quantile(times[1], 2)/quantile(times[0], 2), "ratio")
	// On a busy machine the medians are mostly waits for a processor, which flatters their ratio.
	b.ReportMetric(quantile(times[0], 20), "empty-p5-ms")
	b.ReportMetric(quantile(times[1], 20)/quantile(times[0], 20), "p5-ratio")
}
