package timing_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

type profile = spindlev1.Profile

// A watch is a clock whose time the test sets, in milliseconds.
type watch struct {
	*timing.Clock
	now time.Time
}

func newWatch() *watch {
	w := &watch{}
	w.Clock = timing.New(func() time.Time { return w.now })
	return w
}

func started() *watch {
	w := newWatch()
	w.Start(w.now, nil)
	return w
}

func (w *watch) at(ms float64) *watch {
	w.now = time.Time{}.Add(time.Duration(ms * float64(time.Millisecond)))
	return w
}

func (w *watch) spend(phase timing.Phase, from, to float64) {
	end := w.at(from).Begin(phase)
	w.at(to)
	end()
}

func expect(t *testing.T, got, want *profile) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("profile (-want +got):\n%s", diff)
	}
}

func TestIdleTimeIsOverheadOnlyIfASampleFollows(t *testing.T) {
	w := started()
	w.spend(timing.Sampling, 100, 600)
	w.spend(timing.ToolBlocking, 600, 900)
	w.Retried()
	w.spend(timing.Sampling, 1000, 1200)
	expect(t, w.at(1300).Complete(), &profile{
		DurationMs: 1300, BeforeFirstSamplingMs: 100, SamplingMs: 700, BetweenSamplingOverheadMs: 100, ToolBlockingMs: 300, AfterLastSamplingMs: 100,
		SamplingRequestCount: 2, SamplingRetryCount: 1,
	})
}

func TestACompactionIsNotASample(t *testing.T) {
	w := started()
	w.spend(timing.Compaction, 10, 50)
	w.spend(timing.Sampling, 60, 70)
	w.spend(timing.Compaction, 75, 95)
	expect(t, w.at(100).Complete(), &profile{
		DurationMs: 100, BeforeFirstSamplingMs: 20, SamplingMs: 10, CompactionMs: 60, AfterLastSamplingMs: 10, SamplingRequestCount: 1,
	})
}

func TestARefusedBeginAndItsEndDoNothing(t *testing.T) {
	w := newWatch()
	early := w.Begin(timing.Sampling)
	w.FirstToken()
	w.FirstMessage()
	w.Retried()
	if w.Snapshot() != nil {
		t.Error("there is a profile before the start")
	}
	w.Start(w.now, nil)
	end := w.at(10).Begin(timing.Sampling)
	w.spend(timing.ToolBlocking, 20, 30)
	w.spend(timing.Sampling, 30, 40)
	early()
	w.at(50)
	end()
	endTools := w.Begin(timing.ToolBlocking)
	end()
	want := &profile{DurationMs: 60, BeforeFirstSamplingMs: 10, SamplingMs: 40, ToolBlockingMs: 10, SamplingRequestCount: 1}
	expect(t, w.at(60).Complete(), want)

	endTools()
	w.spend(timing.Sampling, 70, 80)
	w.FirstToken()
	w.Start(w.now, nil)
	expect(t, w.Complete(), want)
}

func TestEachFirstIsRecordedOnceAndByItself(t *testing.T) {
	w := started()
	w.at(5).FirstMessage()
	w.at(7).FirstToken()
	w.at(8).FirstMessage()
	w.at(9).FirstToken()
	expect(t, w.Complete(), &profile{DurationMs: 9, BeforeFirstSamplingMs: 9, TimeToFirstMessageMs: new(int64(5)), TimeToFirstTokenMs: new(int64(7))})
}

func TestTheRemainderGoesToWhatIsActiveAtTheEnd(t *testing.T) {
	w := started()
	w.spend(timing.Sampling, 0.75, 1.5)
	expect(t, w.at(2.25).Snapshot(), &profile{DurationMs: 2, AfterLastSamplingMs: 2, SamplingRequestCount: 1})
	w.Begin(timing.ToolBlocking)
	expect(t, w.at(3).Complete(), &profile{DurationMs: 3, ToolBlockingMs: 3, SamplingRequestCount: 1})

	w = started()
	w.spend(timing.Compaction, 0.75, 1.5)
	expect(t, w.Complete(), &profile{DurationMs: 1, BeforeFirstSamplingMs: 1})
}

func TestAProfileCoversAllItsOwners(t *testing.T) {
	first := newWatch()
	first.Start(first.now, &profile{QueueWaitMs: 7})
	first.spend(timing.Sampling, 10, 30)
	first.FirstToken()
	checkpoint := first.at(35).Snapshot()

	second := newWatch()
	second.Start(second.now, timing.Handover(checkpoint, timing.ToolBlocking, 100*time.Millisecond, 3*time.Second))
	second.spend(timing.Sampling, 5, 25)
	second.FirstToken()
	expect(t, second.Complete(), &profile{
		DurationMs: 160, BeforeFirstSamplingMs: 10, SamplingMs: 40, BetweenSamplingOverheadMs: 10, ToolBlockingMs: 100,
		SamplingRequestCount: 2, TimeToFirstTokenMs: new(int64(30)), QueueWaitMs: 7, BetweenOwnersMs: 3000,
	})
}

func TestTheBucketsAlwaysAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, ends := started(), []func(){func() {}}
		t.Repeat(map[string]func(*rapid.T){
			"wait":  func(t *rapid.T) { w.now = w.now.Add(time.Duration(rapid.Int64Range(0, 5e6).Draw(t, "ns"))) },
			"begin": func(t *rapid.T) { ends = append(ends, w.Begin(timing.Phase(rapid.IntRange(0, 2).Draw(t, "phase")))) },
			"end":   func(t *rapid.T) { ends[rapid.IntRange(0, len(ends)-1).Draw(t, "end")]() },
			"": func(t *rapid.T) {
				p := w.Snapshot()
				sum := p.GetBeforeFirstSamplingMs() + p.GetSamplingMs() + p.GetCompactionMs() + p.GetBetweenSamplingOverheadMs() + p.GetToolBlockingMs() + p.GetAfterLastSamplingMs()
				if want := w.now.Sub(time.Time{}).Milliseconds(); sum != want || p.GetDurationMs() != want {
					t.Fatalf("after %d ms: %v", want, p)
				}
			},
		})
	})
}
