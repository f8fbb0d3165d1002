package chaos_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"testing"
	"time"

	"github.com/spindle/spindle/e2e/chaos/check"
	"github.com/spindle/spindle/e2e/chaos/script"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxShown bounds the failures that are printed.
const maxShown = 40

func TestChaos(t *testing.T) {
	t.Parallel()
	seed := cmp.Or(*seed, 1+rand.Uint64N(1e9)) //nolint:gosec // It need only differ.
	t.Logf("seed %d", seed)
	kinds, err := regexp.Compile(*faultKinds)
	must(t, err)
	hand := deal(seed, *faultCount, kinds)
	if len(hand) == 0 {
		t.Fatalf("no fault's name matches %q", kinds)
	}
	l, began := startLoadedCluster(t, rig.Binary(), seed), time.Now()

	var episodes []*episode
	for i, f := range hand {
		e := newEpisode(l.cluster, f, seed, i+1)
		err := e.play(t.Context(), l)
		t.Logf("%3d %v", i+1, e)
		if episodes = append(episodes, e); err != nil {
			t.Error(err)
			break
		}
	}
	// Judged in mid-flight, as the unfenced build is, a sound one must pass too.
	h, err := l.history(t.Context())
	must(t, err)
	if !t.Failed() && len(check.Check(h)) == 0 {
		if err := l.finish(t.Context()); err != nil {
			t.Error(err)
		}
		h, err = l.settledHistory(t.Context())
		must(t, err)
	}
	judge(t, l.cluster, h)
	if count(h, madeByScript) == 0 {
		t.Error("no script has made a call")
	}

	fmt.Fprintf(t.Output(), "\nSeed %d: %d faults in %s, over %s.\n\n%s\n", seed, len(episodes), time.Since(began).Round(time.Second),
		describeWork(h), describeCosts(episodes, l, h))
}

func startLoadedCluster(t *testing.T, binary string, seed uint64) *load {
	t.Helper()
	w := startWitness(t, nil)
	model := &script.Model{Witness: w.url}
	return startLoad(t, startCluster(t, binary, &scripted.Server{Respond: model.Respond}, w), w, seed)
}

// judge fails the test for each broken promise and each complaint, and then keeps the threads' logs.
func judge(t *testing.T, c *cluster, h check.History) {
	t.Helper()
	failures := c.complained()
	for _, violation := range check.Check(h) {
		failures = append(failures, fmt.Errorf("%v", violation))
	}
	for _, failure := range failures[:min(len(failures), maxShown)] {
		t.Error(failure)
	}
	if t.Failed() {
		t.Logf("%d failures", len(failures))
		must(t, saveLogs(c.logs, h))
	}
}

func madeByScript(e *spindlev1.Event) bool {
	return e.GetItemCompleted().GetToolCall().GetParentCallId() != ""
}

func describeWork(h check.History) string {
	return fmt.Sprintf("%d threads, %d turns, %d inputs and %d tool calls, of which scripts made %d", len(h.Threads),
		count(h, func(e *spindlev1.Event) bool { return e.GetTurnEnded() != nil }),
		count(h, func(e *spindlev1.Event) bool { return e.GetInputAccepted() != nil }),
		count(h, func(e *spindlev1.Event) bool { return e.GetItemCompleted().GetToolCall() != nil }),
		count(h, madeByScript))
}
