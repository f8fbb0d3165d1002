package mcpclient

import (
	"slices"
	"sync"
	"time"

	"github.com/spindle/spindle/services/executor/internal/fault"
)

const (
	// maxOutposts bounds a tenant's, which take no slot.
	maxOutposts = 256
	// outpostLinger keeps a server's session from one step to the next.
	outpostLinger = 5 * time.Minute
)

// Outposts has the HTTP servers of threads that have no sandbox. It is safe for concurrent use.
type Outposts struct {
	// IdleLimit is how long a server may wait for a person.
	IdleLimit time.Duration

	mu sync.Mutex
	// byTenant has the stalest first.
	byTenant map[string][]*outpost
	closing  sync.WaitGroup
}

// An OutpostKey names a set of servers. Requests whose Terms differ share no connection.
type OutpostKey struct{ Tenant, Thread, Terms string }

type outpost struct {
	Set
	key OutpostKey

	// The mutex of Outposts guards these.
	users   int
	lastUse time.Time
	expiry  *time.Timer
}

func (p *outpost) isIdle() bool { return p.users == 0 && !p.Asking() }

// Use returns a set that stays open until done, and for a while afterwards.
func (o *Outposts) Use(key OutpostKey) (_ *Set, done func(), _ error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.take(key.Tenant, func(p *outpost) bool { return p.key == key })
	if p == nil {
		if len(o.byTenant[key.Tenant]) >= maxOutposts && !o.closeFirst(key.Tenant, (*outpost).isIdle) {
			return nil, nil, fault.Invalid.Errorf("%d of the tenant's threads without an environment are using MCP servers on this executor: try again later", maxOutposts)
		}
		p = &outpost{key: key}
		p.expiry = time.AfterFunc(outpostLinger, func() { o.review(p) })
	}
	if o.byTenant == nil {
		o.byTenant = map[string][]*outpost{}
	}
	o.byTenant[key.Tenant] = append(o.byTenant[key.Tenant], p)
	p.users++
	return &p.Set, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		p.users, p.lastUse = p.users-1, time.Now()
		p.expiry.Reset(outpostLinger)
	}, nil
}

func (o *Outposts) review(p *outpost) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch unused := time.Since(p.lastUse); {
	case p.users > 0 || unused < outpostLinger: // A later request has asked for its own review.
	case p.Asking() && unused < o.IdleLimit:
		p.expiry.Reset(o.IdleLimit - unused)
	default:
		o.closeFirst(p.key.Tenant, func(other *outpost) bool { return other == p })
	}
}

// take removes the first that matches, if any. It needs mu.
func (o *Outposts) take(tenant string, match func(*outpost) bool) *outpost {
	i := slices.IndexFunc(o.byTenant[tenant], match)
	if i < 0 {
		return nil
	}
	p := o.byTenant[tenant][i]
	if o.byTenant[tenant] = slices.Delete(o.byTenant[tenant], i, i+1); len(o.byTenant[tenant]) == 0 {
		delete(o.byTenant, tenant)
	}
	return p
}

// closeFirst reports whether any matched. It needs mu.
func (o *Outposts) closeFirst(tenant string, match func(*outpost) bool) bool {
	p := o.take(tenant, match)
	if p != nil {
		p.expiry.Stop()
		o.closing.Go(p.Close)
	}
	return p != nil
}

// Abandon is Set.Abandon, for all of a thread's.
func (o *Outposts) Abandon(tenant, thread, callID string) {
	o.mu.Lock()
	all := slices.Clone(o.byTenant[tenant])
	o.mu.Unlock()
	for _, p := range all {
		if p.key.Thread == thread {
			p.Abandon(callID)
		}
	}
}

// CloseThread ends a thread's connections.
func (o *Outposts) CloseThread(tenant, thread string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for found := true; found; {
		found = o.closeFirst(tenant, func(p *outpost) bool { return p.key.Thread == thread })
	}
}

// Close returns once all connections are gone. No request may be under way, or come after it.
func (o *Outposts) Close() {
	o.mu.Lock()
	for tenant := range o.byTenant {
		for len(o.byTenant[tenant]) > 0 {
			o.closeFirst(tenant, func(*outpost) bool { return true })
		}
	}
	o.mu.Unlock()
	o.closing.Wait()
}
