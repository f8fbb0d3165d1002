package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	syncEvery   = time.Second
	syncTimeout = 5 * time.Second
	// syncGap bounds how often strangers can make a node ask the metadata service.
	syncGap = 50 * time.Millisecond
	// reportUseEvery is how exact a key's last use is.
	reportUseEvery = time.Minute
)

// Config is what a Directory works with.
type Config struct {
	Source metadatav1.DirectoryServiceClient
	// Transport reaches the issuers of tokens. Run closes its connections.
	Transport *http.Transport
	// IssuerInterval is how long a signing key that its issuer has withdrawn can go on working. The default is a minute.
	IssuerInterval time.Duration
	Logger         *slog.Logger
}

// A Directory is this node's copy of who may act for each tenant. Requests are checked against
// the copy alone, so keys work, and expire, while the metadata service is down. Only a key that
// the copy lacks waits for news, which all such requests share.
type Directory struct {
	config         Config
	tokens         tokens
	current        atomic.Pointer[snapshot]
	next           atomic.Pointer[round]
	wanted, shrunk chan struct{}
	watches        watches

	mu   sync.Mutex
	used []string
}

// A round is one call to the metadata service.
type round struct {
	done chan struct{}
	err  error
}

// NewDirectory returns an empty one, which Run fills.
func NewDirectory(config Config) *Directory {
	d := &Directory{config: config, wanted: make(chan struct{}, 1), shrunk: make(chan struct{}, 1)}
	d.tokens.client = &http.Client{Transport: careful{config.Transport}}
	d.current.Store(&snapshot{})
	d.next.Store(&round{done: make(chan struct{})})
	return d
}

// Authenticate takes the value of an Authorization header. With the error for a key that has ended, it says whose that was.
func (d *Directory) Authenticate(ctx context.Context, authorization string) (Principal, error) {
	scheme, bearer, _ := strings.Cut(authorization, " ")
	if bearer = strings.TrimSpace(bearer); !strings.EqualFold(scheme, "Bearer") || bearer == "" {
		return Principal{}, unauthenticated(`no API key: send the header "Authorization: Bearer KEY"`)
	}
	principal, err := d.check(ctx, bearer)
	if errors.Is(err, errUnknownKey) || errors.Is(err, errUnknownIssuer) {
		if err := d.Refresh(ctx); err != nil {
			return Principal{}, err
		}
		return d.check(ctx, bearer)
	}
	return principal, err
}

func (d *Directory) check(ctx context.Context, bearer string) (Principal, error) {
	known, hash := d.current.Load(), keyHash(sha256.Sum256([]byte(bearer)))
	if known.keys[hash] == nil && isToken(bearer) {
		verified, err := d.tokens.verify(ctx, known, hash, bearer)
		if err != nil {
			return Principal{}, err
		}
		return verified.admit(known)
	}
	principal, err := hash.admit(known)
	if err == nil {
		d.noteUse(known.keys[hash])
	}
	return principal, err
}

func (d *Directory) noteUse(k *key) {
	now, last := time.Now().Unix(), k.reported.Load()
	if now-last >= int64(reportUseEvery.Seconds()) && k.reported.CompareAndSwap(last, now) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.used = append(d.used, k.principal.Actor.GetId())
	}
}

// Named returns the id of the tenant that has a name now.
func (d *Directory) Named(ctx context.Context, name string) (uuid.UUID, error) {
	if err := d.Refresh(ctx); err != nil {
		return uuid.Nil, err
	}
	if found := d.current.Load().named[name]; found != nil {
		return found.id, nil
	}
	return uuid.Nil, fault.NotFound("tenant", name)
}

// NameOf returns a tenant's name, or its id if this node knows none.
func (d *Directory) NameOf(id uuid.UUID) string {
	if found := d.current.Load().tenants[id.String()]; found != nil {
		return found.name
	}
	return id.String()
}

// Refresh returns once the copy has every change that was made before the call.
func (d *Directory) Refresh(ctx context.Context) error {
	awaited := d.next.Load()
	chore.Signal(d.wanted)
	cause := "it took too long"
	select {
	case <-awaited.done:
		if awaited.err == nil {
			return nil
		}
		cause = status.Convert(awaited.err).Message()
	case <-time.After(syncTimeout + syncEvery):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return fault.New(fault.KindUnavailable, "keys cannot be checked, because the metadata service does not answer: %s", cause)
}

// Run keeps the copy up to date until ctx ends.
func (d *Directory) Run(ctx context.Context) {
	defer d.config.Transport.CloseIdleConnections()
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { d.followIssuers(ctx, cmp.Or(d.config.IssuerInterval, time.Minute)) })
	report := d.staleness()
	for lastWanted := (time.Time{}); ctx.Err() == nil; {
		this := d.next.Swap(&round{done: make(chan struct{})})
		this.err = d.sync(ctx)
		close(this.done)
		report(this.err)
		select {
		case <-d.wanted:
			time.Sleep(time.Until(lastWanted.Add(syncGap)))
			lastWanted = time.Now()
		case <-time.After(syncEvery):
		case <-ctx.Done():
		}
	}
}

// staleness returns a function that takes each sync's outcome, and warns once a minute while they fail.
func (d *Directory) staleness() func(error) {
	synced, warned := time.Now(), time.Now()
	return func(err error) {
		if err == nil {
			synced, warned = time.Now(), time.Now()
		} else if time.Since(warned) > time.Minute {
			warned = time.Now()
			d.config.Logger.Warn("keys that were revoked since then still work on this node", "last_checked", synced, "error", err)
		}
	}
}

func (d *Directory) sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	d.mu.Lock()
	used := d.used
	d.used = nil
	d.mu.Unlock()
	known := d.current.Load()
	news, err := d.config.Source.Sync(ctx, &metadatav1.SyncRequest{Revisions: known.revisions(), UsedKeyIds: used}, grpc.WaitForReady(true))
	if len(news.GetChanged())+len(news.GetGoneTenantIds()) > 0 {
		d.current.Store(known.with(news))
		d.watches.recheck()
	}
	if len(news.GetGoneTenantIds()) > 0 {
		chore.Signal(d.shrunk)
	}
	return err
}

// Shrunk tells its one reader that a tenant has gone.
func (d *Directory) Shrunk() <-chan struct{} { return d.shrunk }
