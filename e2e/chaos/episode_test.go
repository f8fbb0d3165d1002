package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"
)

// longestDowntime bounds how long a process that was ended stays down.
const longestDowntime = time.Second

// An episode is one fault, from its start until the cluster has recovered.
type episode struct {
	fault   fault
	cluster *cluster
	// choice selects the victim, and downtime is how long one that is ended stays down.
	choice   int
	downtime time.Duration

	began, recovered time.Time

	mu sync.Mutex
	// strikes has when each victim was hit.
	strikes []time.Time
	victims []string
}

// newEpisode returns the nth of a run.
func newEpisode(c *cluster, f fault, seed uint64, n int) *episode {
	dice := newDice(seed, uint64(n))
	return &episode{fault: f, cluster: c, choice: dice.IntN(math.MaxInt32), downtime: time.Duration(dice.Int64N(int64(longestDowntime)))}
}

// play does the fault, and waits until all lanes are moving and all members are back.
func (e *episode) play(ctx context.Context, l *load) error {
	e.began = time.Now()
	defer func() { e.recovered = time.Now() }()
	if err := e.fault.inject(ctx, e); err != nil {
		return err
	}
	return errors.Join(l.awaitProgress(ctx), eventually(ctx, e.cluster.whole))
}

func (e *episode) strike(victim string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.strikes, e.victims = append(e.strikes, time.Now()), append(e.victims, victim)
}

func (e *episode) pickNode(of role) *node {
	nodes := of(e.cluster)
	n := nodes[e.choice%len(nodes)]
	e.strike(n.name)
	return n
}

func (e *episode) pickLink() *link {
	var links []*link
	for _, n := range e.cluster.nodes() {
		links = append(links, n.links...)
	}
	l := links[e.choice%len(links)]
	e.strike(l.proxy.Name)
	return l
}

func (e *episode) String() string {
	return fmt.Sprintf("%s %s (%s), over in %.1f s",
		e.began.Format(time.StampMilli), e.fault.name, strings.Join(e.victims, ", "), e.recovered.Sub(e.began).Seconds())
}
