package share

import (
	"cmp"
	"slices"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
)

const (
	// interactiveLead is how many rounds a tenant can get ahead of its share by calling its work
	// interactive. It is charged for them as for any others, so in the long run it gains nothing.
	interactiveLead = 4
	// batchEvery is how many of a tenant's interactive tickets go before one of its batch tickets does.
	batchEvery = 8
)

type ticket struct {
	*clusterv1.Ticket
	node *node
	held bool
}

// A pool grants units by weight. A tenant that holds less than its share goes before one that does not.
// Among equals, start-time fair queueing decides, which also divides a pool that is too small for shares.
type pool struct {
	capacity, held int32
	tickets        int
	parties        map[string]*party
	// gauge, if set, names the pool of what this one is only the line for.
	gauge string
	// round is where a tenant that begins to wait joins in, so that being idle earns nothing.
	round  float64
	grants uint64
}

// A party is one tenant in one pool.
type party struct {
	tenant       string
	weight, held int32
	// round advances by each grant's units over the weight, and lastGrant breaks ties.
	round     float64
	lastGrant uint64

	interactive, batch []*ticket
	// passed counts the interactive grants that the first batch ticket has waited through.
	passed int
}

func (p *party) waits() bool { return len(p.interactive)+len(p.batch) > 0 }

func (p *party) lineOf(t *ticket) *[]*ticket {
	if t.GetBatch() {
		return &p.batch
	}
	return &p.interactive
}

func (p *party) first() *ticket {
	if len(p.interactive) == 0 || len(p.batch) > 0 && p.passed >= batchEvery {
		return p.batch[0]
	}
	return p.interactive[0]
}

func (p *party) due() float64 {
	if len(p.interactive) == 0 {
		return p.round + interactiveLead
	}
	return p.round
}

// add takes a ticket that waits, or that holds its units already.
func (p *pool) add(t *ticket) {
	own := p.parties[t.GetTenant()]
	if own == nil {
		own = &party{tenant: t.GetTenant()}
		p.parties[own.tenant] = own
	}
	p.capacity, p.tickets, own.weight = t.GetCapacity(), p.tickets+1, max(t.GetWeight(), 1)
	if t.held {
		p.held, own.held = p.held+t.GetUnits(), own.held+t.GetUnits()
		return
	}
	if !own.waits() {
		own.round = max(own.round, p.round)
	}
	line := own.lineOf(t)
	place, _ := slices.BinarySearchFunc(*line, t.GetSinceUnixMicros(), func(other *ticket, since int64) int {
		return cmp.Or(cmp.Compare(other.GetSinceUnixMicros(), since), -1)
	})
	*line = slices.Insert(*line, place, t)
}

func (p *pool) remove(t *ticket) {
	own := p.parties[t.GetTenant()]
	if p.tickets--; t.held {
		p.held, own.held = p.held-t.GetUnits(), own.held-t.GetUnits()
		return
	}
	line := own.lineOf(t)
	if i := slices.Index(*line, t); i == 0 {
		(*line)[0], *line = nil, (*line)[1:]
	} else {
		*line = slices.Delete(*line, i, i+1)
	}
}

func (p *pool) heldBy(tenant string) int64 {
	if p == nil || p.parties[tenant] == nil {
		return 0
	}
	return int64(p.parties[tenant].held)
}

// grant returns the ticket whose turn it is, as held, or nil if none waits or that one does not fit.
// Shares are of what the tenants hold in gauge.
func (p *pool) grant(gauge *pool) *ticket {
	waiting := p.waiting()
	if len(waiting) == 0 {
		return nil
	}
	own := choose(waiting, gauge)
	t := own.first()
	// One that is larger than a pool that has shrunk gets it alone.
	if p.held > 0 && int64(p.held)+int64(t.GetUnits()) > int64(p.capacity) {
		return nil
	}
	p.remove(t)
	t.held, p.tickets = true, p.tickets+1
	p.held, own.held = p.held+t.GetUnits(), own.held+t.GetUnits()
	if own.passed++; t.GetBatch() || len(own.batch) == 0 {
		own.passed = 0
	}
	p.charge(own, t.GetUnits(), waiting)
	return t
}

// waiting also forgets the tenants that have left, once they owe nothing.
func (p *pool) waiting() (waiting []*party) {
	for tenant, one := range p.parties {
		if one.waits() {
			waiting = append(waiting, one)
		} else if one.held == 0 && one.round <= p.round {
			delete(p.parties, tenant)
		}
	}
	return waiting
}

func choose(waiting []*party, gauge *pool) *party {
	weights, stake := int64(0), int64(1)
	for _, one := range waiting {
		weights, stake = weights+int64(one.weight), stake+gauge.heldBy(one.tenant)
	}
	hasShare := func(one *party) int64 { return min(1, gauge.heldBy(one.tenant)*weights/(stake*int64(one.weight))) }
	return slices.MinFunc(waiting, func(a, b *party) int {
		return cmp.Or(cmp.Compare(hasShare(a), hasShare(b)), cmp.Compare(a.due(), b.due()), cmp.Compare(a.lastGrant, b.lastGrant))
	})
}

func (p *pool) charge(own *party, units int32, waiting []*party) {
	began := own.round
	p.grants++
	own.round, own.lastGrant = began+float64(units)/float64(own.weight), p.grants
	earliest := own.round
	if !own.waits() {
		earliest = began
	}
	for _, other := range waiting {
		if other != own {
			// One that has held its share for long, and so has had few grants, is not owed them.
			other.round = max(other.round, began-interactiveLead)
			earliest = min(earliest, other.round)
		}
	}
	p.round = max(p.round, earliest)
}
