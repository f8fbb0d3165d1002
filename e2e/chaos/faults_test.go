package chaos_test

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// Outages last on either side of the two timeouts: an orchestrator's lease of 3 s, and the 10 s after which an executor is given up.
const (
	brief        = time.Second
	pastLease    = 5 * time.Second
	pastExecutor = 13 * time.Second
)

// An injection does a fault, and returns once it has undone it.
type injection func(context.Context, *episode) error

// A fault is a kind of thing that goes wrong.
type fault struct {
	name string
	// weight is its share of a long run. The weights add up to 200.
	weight int
	// main puts it in the short run.
	main   bool
	inject injection
}

var freezeOwner = fault{"Orchestrator frozen for 5 s", 10, true, freeze(orchestrators, pastLease)}

var faults = []fault{
	{"Orchestrator killed", 22, true, kill(orchestrators)},
	{"Orchestrators restarted in turn", 14, true, roll(orchestrators)},
	{"Orchestrator frozen for 1 s", 8, false, freeze(orchestrators, brief)},
	freezeOwner,
	{"Orchestrator cut off for 5 s", 5, false, isolate(orchestrators, pastLease)},
	{"Sampler killed", 12, true, kill(samplers)},
	{"Samplers restarted in turn", 8, false, roll(samplers)},
	{"Sampler frozen for 1 s", 5, false, freeze(samplers, brief)},
	{"Sampler frozen for 5 s", 2, false, freeze(samplers, pastLease)},
	{"Executor killed", 14, true, kill(executors)},
	{"Executor killed, and its disk emptied", 6, true, wipeExecutor},
	{"Executors restarted in turn", 10, true, roll(executors)},
	{"Executor frozen for 1 s", 5, false, freeze(executors, brief)},
	{"Executor frozen for 13 s", 2, false, freeze(executors, pastExecutor)},
	{"Executor cut off for 13 s", 2, false, isolate(executors, pastExecutor)},
	{"Metadata service killed", 6, false, kill(metadata)},
	{"Link cut for 1 s", 22, true, cutLink},
	{"Link black-holed for 1 s", 10, false, stallLink(brief)},
	{"Link black-holed for 5 s", 4, false, stallLink(pastLease)},
	{"Link loses its answers, and is cut", 12, true, loseAnswers},
	{"Postgres restarted", 5, false, restartPostgres},
	{"Postgres crashed", 5, true, crashPostgres},
	{"NATS restarted", 5, true, restartNATS},
	{"Orchestrator and executor killed", 3, false, together(kill(orchestrators), kill(executors))},
	{"Orchestrator killed, Postgres crashed", 3, false, together(kill(orchestrators), crashPostgres)},
}

// deal returns n faults whose names match, as from decks that hold each by its weight. With no n, it returns the main ones.
func deal(seed uint64, n int, names *regexp.Regexp) (hand []fault) {
	var deck []fault
	for _, f := range faults {
		switch {
		case !names.MatchString(f.name):
		case n > 0:
			deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
		case f.main:
			deck = append(deck, f)
		}
	}
	dice := newDice(seed, 0)
	for n = cmp.Or(n, len(deck)); len(hand) < n && len(deck) > 0; {
		dice.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		hand = append(hand, deck[:min(len(deck), n-len(hand))]...)
	}
	return hand
}

func newDice(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, stream)) //nolint:gosec // A run must be repeatable.
}

// A role is the nodes of one service.
type role func(*cluster) []*node

func orchestrators(c *cluster) []*node { return c.orchestrators }
func samplers(c *cluster) []*node      { return c.samplers }
func executors(c *cluster) []*node     { return c.executors }
func metadata(c *cluster) []*node      { return []*node{c.metadata} }

func kill(of role) injection {
	return func(ctx context.Context, e *episode) error {
		n := e.pickNode(of)
		n.kill()
		pause(ctx, e.downtime)
		return n.start(ctx)
	}
}

func wipeExecutor(ctx context.Context, e *episode) error {
	n := e.pickNode(executors)
	n.kill()
	// Its sandboxes take a moment to follow it.
	if err := eventually(ctx, func(context.Context) error { return os.RemoveAll(n.dataDir) }); err != nil {
		return err
	}
	return n.start(ctx)
}

// roll restarts a service as a deployment does: the next node goes once the last is back.
func roll(of role) injection {
	return func(ctx context.Context, e *episode) error {
		for _, n := range of(e.cluster) {
			e.strike(n.name)
			if err := errors.Join(n.terminate(), n.start(ctx), eventually(ctx, e.cluster.whole)); err != nil {
				return err
			}
		}
		return nil
	}
}

func freeze(of role, outage time.Duration) injection {
	return func(ctx context.Context, e *episode) error {
		e.pickNode(of).freeze(func() { pause(ctx, outage) })
		return nil
	}
}

// isolate leaves a node running, and open to clients, with none of its links to other services.
func isolate(of role, outage time.Duration) injection {
	return func(ctx context.Context, e *episode) error {
		blackHole(e.pickNode(of).links, bothWays, func() { pause(ctx, outage) })
		return nil
	}
}

func cutLink(ctx context.Context, e *episode) error {
	l := e.pickLink()
	l.cut()
	pause(ctx, brief)
	return l.mend(ctx)
}

func stallLink(outage time.Duration) injection {
	return func(ctx context.Context, e *episode) error {
		blackHole([]*link{e.pickLink()}, bothWays, func() { pause(ctx, outage) })
		return nil
	}
}

// loseAnswers leaves callers in doubt about requests that did arrive.
func loseAnswers(ctx context.Context, e *episode) error {
	l := e.pickLink()
	blackHole([]*link{l}, answersOnly, func() {
		pause(ctx, brief/2)
		l.cut()
	})
	return l.mend(ctx)
}

func restartPostgres(ctx context.Context, e *episode) error {
	return e.bouncePostgres(ctx, e.cluster.postgres.Stop)
}

func crashPostgres(ctx context.Context, e *episode) error {
	return e.bouncePostgres(ctx, e.cluster.postgres.Crash)
}

func (e *episode) bouncePostgres(ctx context.Context, stop func() error) error {
	e.strike("Postgres")
	if err := stop(); err != nil {
		return err
	}
	pause(ctx, e.downtime)
	return e.cluster.postgres.Start(ctx)
}

func restartNATS(ctx context.Context, e *episode) error {
	e.strike("NATS")
	e.cluster.nats.Stop()
	pause(ctx, e.downtime)
	e.cluster.nats.Restart()
	return nil
}

func together(injections ...injection) injection {
	return func(ctx context.Context, e *episode) error {
		var all errgroup.Group
		for _, inject := range injections {
			all.Go(func() error { return inject(ctx, e) })
		}
		return all.Wait()
	}
}

func TestALongRunHasEachFaultByItsWeight(t *testing.T) {
	names := func(seed uint64) (dealt []string) {
		for _, f := range deal(seed, 200, regexp.MustCompile("")) {
			dealt = append(dealt, f.name)
		}
		return dealt
	}
	if !slices.Equal(names(1), names(1)) || slices.Equal(names(1), names(2)) {
		t.Error("the seed does not decide the order")
	}
	for _, f := range faults {
		if n := len(slices.DeleteFunc(names(1), func(name string) bool { return name != f.name })); n != f.weight {
			t.Errorf("%q comes %d times, not %d", f.name, n, f.weight)
		}
	}
}
