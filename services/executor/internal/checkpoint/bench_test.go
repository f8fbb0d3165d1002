package checkpoint

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// BenchmarkRepository times a capture after one file has changed, in turns with `git status`.
// The largest tree takes many minutes to make.
func BenchmarkRepository(b *testing.B) {
	for _, files := range []int{5000, 50_000, 500_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			s := worldIn(b, "").newSpace()
			s.fill(files)
			time.Sleep(time.Second) // Git trusts its index only for files from an earlier second.
			s.sh("git init -q; git -c core.bigFileThreshold=1 add -A; git -c user.name=n -c user.email=e commit -qm first; sync -f .")
			var ref Ref
			once := map[string]time.Duration{"first-capture": timed(func() { ref = s.capture() })}
			s.await(ref)
			var captures, statuses []time.Duration
			var stored int64
			for b.Loop() {
				s.write("src/p0/q0/file0.go", fmt.Append(nil, len(captures)))
				statuses = append(statuses, timed(func() { s.sh("exec git --no-optional-locks status --porcelain") }))
				captures = append(captures, timed(func() { ref = s.capture() }))
				stored = s.await(ref).StoredBytes
			}
			s.restart()
			once["capture-after-restart"] = timed(func() { s.capture() })
			other := s.newSpace()
			once["restore"] = timed(func() { other.restore(ref) })
			once["restore-again"] = timed(func() { other.restore(ref) })
			once["git-status"] = median(statuses)
			for name, took := range once {
				b.ReportMetric(took.Seconds()*1000, name+"-ms")
			}
			b.ReportMetric(float64(median(captures)), "ns/op")
			b.ReportMetric(float64(median(captures))/float64(median(statuses)), "times-git-status")
			b.ReportMetric(float64(stored), "stored-bytes")
		})
	}
}
