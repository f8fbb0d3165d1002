package vault

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
)

// A Tenant is one tenant's secrets and way out. It is safe for concurrent use.
type Tenant struct {
	cache   *Cache
	id      string
	fetches singleflight.Group

	mu sync.Mutex
	// revision is the highest that has been heard of.
	revision int64
	// away means that the last call of the metadata service failed.
	away    bool
	drawers map[label]*drawer
	// told is the last list of private hosts that a request had, and private is the one that holds.
	told, private []string
	privateSince  time.Time
	route         *outbound.Route
	current       context.Context
	outdate       context.CancelFunc
}

// A label names secrets that are fetched together. With neither field set, they are the tenant's for hosts.
type label struct {
	thread    string
	providers bool
}

// A drawer is the answer to one fetch. Only `used` changes.
type drawer struct {
	secrets         secret.Set
	threadsHaveMore bool
	revision        int64
	// expires is set if a secret is unreadable, since the return of its key raises no revision.
	expires, used time.Time
}

func newTenant(c *Cache, id string) *Tenant {
	t := &Tenant{cache: c, id: id, drawers: map[label]*drawer{}, route: c.guarded}
	t.current, t.outdate = context.WithCancel(context.Background())
	return t
}

// HearRevision takes an orchestrator's word that the tenant's secrets have reached a revision.
func (t *Tenant) HearRevision(revision int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.revision = max(t.revision, revision)
}

// HearPrivateHosts takes an orchestrator's list when it changes. A repeated one may be older than the last check's.
func (t *Tenant) HearPrivateHosts(hosts []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Equal(hosts, t.told) {
		t.told = hosts
		t.open(hosts, time.Now())
	}
}

// Check asks the metadata service now, for work that can spare the time. If that is away, what is known holds.
func (t *Tenant) Check(ctx context.Context) { t.cache.check(ctx, t) }

// checked takes the outcome of a check. A tenant that has been deleted has no standing.
func (t *Tenant) checked(standing *metadatav1.Standing, asked time.Time, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.drawers, func(_ label, d *drawer) bool {
		return err == nil && (standing == nil || time.Since(d.used) > keepUnused)
	})
	t.learn(standing, asked, err)
}

// learn needs mu.
func (t *Tenant) learn(standing *metadatav1.Standing, asked time.Time, err error) {
	if t.away = err != nil; err == nil {
		t.revision = max(t.revision, standing.GetRevision())
		t.open(standing.GetPrivateHosts(), asked)
	}
}

// open needs mu. It passes over a list that is older than the one that holds.
func (t *Tenant) open(private []string, asOf time.Time) {
	if asOf.Before(t.privateSince) {
		return
	}
	if t.privateSince = asOf; slices.Equal(private, t.private) {
		return
	}
	route, err := t.cache.guarded.Guarded(private)
	if err != nil { // An allowance is checked when it is set. Should one slip through, it opens nothing.
		route = t.cache.guarded
	}
	t.outdate()
	t.private, t.route = private, route
	t.current, t.outdate = context.WithCancel(context.Background())
}

// Route returns the way to the addresses that this tenant gives, and a context that ends once there is another.
func (t *Tenant) Route() (route *outbound.Route, current context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.route, t.current
}

// Secrets returns those for hosts that a thread has. Thread and agent may be empty.
// If some have never been fetched and cannot be, it returns the others and an error.
func (t *Tenant) Secrets(ctx context.Context, thread, agent string) (secret.Set, error) {
	shared, err := t.drawer(ctx, label{})
	own := new(drawer)
	if thread != "" && shared.threadsHaveMore {
		own, err = t.drawer(ctx, label{thread: thread})
	}
	return shared.secrets.ForThread(own.secrets, agent), err
}

// ProviderKeys returns the tenant's secrets for model providers, and whether they are of a revision at least.
func (t *Tenant) ProviderKeys(ctx context.Context, revision int64) (_ secret.Set, whole bool, _ error) {
	d, err := t.drawer(ctx, label{providers: true})
	return d.secrets, d.revision >= revision, err
}

// drawer never returns nil. It waits for a fetch only if there is news, and someone to ask.
func (t *Tenant) drawer(ctx context.Context, l label) (*drawer, error) {
	t.mu.Lock()
	known, revision, away := t.drawers[l], t.revision, t.away
	if known != nil {
		known.used = time.Now()
	}
	t.mu.Unlock()
	switch {
	case revision == 0:
		return new(drawer), nil
	case known != nil && (away || known.revision >= revision && (known.expires.IsZero() || time.Now().Before(known.expires))):
		return known, nil
	}
	fetched, err, _ := t.fetches.Do(fmt.Sprint(l, revision), func() (any, error) { return t.fetch(ctx, l, revision, !away) })
	switch {
	case err == nil:
		return fetched.(*drawer), nil
	case known != nil:
		return known, nil
	}
	return new(drawer), fmt.Errorf("the tenant's secrets cannot be fetched: %s", status.Convert(err).Message())
}

// fetch serves several callers, so the first one's leaving does not end it.
func (t *Tenant) fetch(ctx context.Context, l label, revision int64, patient bool) (*drawer, error) {
	if t.cache.metadata == nil {
		return nil, errNoMetadata
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	asked := time.Now()
	opened, err := t.cache.metadata.OpenSecrets(ctx, &metadatav1.OpenSecretsRequest{TenantId: t.id, ThreadId: l.thread, Providers: l.providers}, grpc.WaitForReady(patient))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.learn(opened.GetStanding(), asked, err); err != nil {
		return nil, err
	}
	// After a restore, the answer's revision can be lower than one that was heard of.
	d := &drawer{threadsHaveMore: opened.GetThreadsHaveMore(), revision: max(revision, opened.GetStanding().GetRevision()), used: asked}
	for _, s := range opened.GetSecrets() {
		if d.secrets = append(d.secrets, secret.New(s.GetSecret(), s.GetValue())); s.GetSecret().GetUnreadable() {
			d.expires = asked.Add(recheckEvery)
		}
	}
	if known := t.drawers[l]; known == nil || known.revision <= d.revision {
		t.drawers[l] = d
	}
	return t.drawers[l], nil
}
