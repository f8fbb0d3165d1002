// Package width_test times the built binary at a usual size and at ten times it. It has only benchmarks: see `make bench-width`.
package width_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/spindle/spindle/e2e/rig"
)

// leastPerRound has quick work repeated, so that its median is steady.
const leastPerRound = 100 * time.Millisecond

var genericPlans = flag.Bool("generic-plans", false, "have Postgres plan each statement without its arguments, as it may from the sixth call on")

func TestMain(m *testing.M) {
	flag.Parse()
	if flag.Lookup("test.bench").Value.String() == "" {
		return // Nothing would use the binary.
	}
	os.Exit(rig.Main(m.Run))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func expect[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// A pair is two servers, of which the second has ten times as much of something.
type pair struct {
	b     *testing.B
	sites [2]*site
}

func newPair(b *testing.B, usual int, fill func(*site)) pair {
	p := pair{b: b}
	for i, size := range []int{usual, 10 * usual} {
		p.sites[i] = newSite(b, size)
		fill(p.sites[i])
		p.sites[i].sql("VACUUM ANALYZE") // As autovacuum would have, in the time that it takes to gather so much.
	}
	return p
}

// time reports the median time of some work at each size, and their ratio.
func (p pair) time(name string, work func(*site)) {
	p.measure(name, func(s *site) time.Duration { return timed(func() { work(s) }) })
}

// measure takes the sizes by turns, so that whatever else the machine does slows both.
func (p pair) measure(name string, work func(*site) time.Duration) {
	p.b.Run(name, func(b *testing.B) {
		var times [2][]time.Duration
		for b.Loop() {
			for began := time.Now(); time.Since(began) < leastPerRound; {
				for i, s := range p.sites {
					s.b = b
					times[i] = append(times[i], work(s))
					s.b = p.b
				}
			}
		}
		var medians [2]float64
		for i, s := range p.sites {
			slices.Sort(times[i])
			medians[i] = times[i][len(times[i])/2].Seconds() * 1000
			b.ReportMetric(medians[i], fmt.Sprint("ms@", s.size))
		}
		b.ReportMetric(medians[1]/medians[0], "ratio")
		b.ReportMetric(0, "ns/op")
	})
}

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}
