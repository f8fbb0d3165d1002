package vault

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/outbound"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A ledger stands for the metadata service of one tenant, whose one secret is named after its revision.
type ledger struct {
	metadatav1.VaultServiceClient
	mu         sync.Mutex
	revision   int64
	private    []string
	away, gone bool
	fetches    int
}

func (l *ledger) change(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *ledger) standing() (*metadatav1.Standing, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.away {
		return nil, errors.New("away")
	} else if l.gone {
		return nil, nil
	}
	return &metadatav1.Standing{Revision: l.revision, PrivateHosts: l.private}, nil
}

func (l *ledger) CheckTenants(context.Context, *metadatav1.CheckTenantsRequest, ...grpc.CallOption) (*metadatav1.CheckTenantsResponse, error) {
	standing, err := l.standing()
	return &metadatav1.CheckTenantsResponse{Tenants: map[string]*metadatav1.Standing{"tenant": standing}}, err
}

func (l *ledger) OpenSecrets(context.Context, *metadatav1.OpenSecretsRequest, ...grpc.CallOption) (*metadatav1.OpenSecretsResponse, error) {
	l.change(func() { l.fetches++ })
	standing, err := l.standing()
	opened := &metadatav1.OpenSecretsResponse{Standing: standing}
	if standing != nil {
		opened.Secrets = []*metadatav1.OpenSecret{{Secret: &spindlev1.Secret{Name: fmt.Sprint("R", standing.GetRevision())}}}
	}
	return opened, err
}

func watch(t *testing.T) (*ledger, *Tenant) {
	guarded, _ := outbound.Direct().Guarded(nil)
	l, c := new(ledger), New(nil, guarded)
	c.metadata = l
	go c.Run(t.Context())
	return l, c.Tenant("tenant")
}

func recheck() {
	time.Sleep(recheckEvery)
	synctest.Wait()
}

func TestSecretsAreFetchedOnlyWhenThereIsNews(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l, tenant := watch(t)
		expect := func(when, want string, fetches int) {
			t.Helper()
			set, err := tenant.Secrets(t.Context(), "thread", "")
			if got := fmt.Sprint(set, err); !strings.HasPrefix(got, want) || l.fetches != fetches {
				t.Fatalf("%s: got %s after %d fetches, want %s after %d", when, got, l.fetches, want, fetches)
			}
		}
		recheck()
		expect("with none", "[] <nil>", 0)
		l.change(func() { l.revision, l.away = 1, true })
		tenant.HearRevision(1)
		expect("with none known in an outage", "[] the tenant's secrets cannot be fetched", 1)
		l.change(func() { l.away = false })
		expect("when told", "[R1] <nil>", 2)
		recheck()
		expect("with no change", "[R1] <nil>", 2)
		l.change(func() { l.revision = 2 })
		recheck()
		expect("after a check", "[R2] <nil>", 3)

		l.change(func() { l.away = true })
		recheck()
		tenant.HearRevision(9)
		expect("in an outage", "[R2] <nil>", 3)
		l.change(func() { l.revision, l.away = 1, false })
		recheck()
		expect("after a restore", "[R1] <nil>", 4)
		expect("again after a restore", "[R1] <nil>", 4)
		l.change(func() { l.gone = true })
		recheck()
		expect("once the tenant is deleted", "[] <nil>", 5)
	})
}

func TestAnOrchestratorsOldListDoesNotReopenAHost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		l, tenant := watch(t)
		private, target := []string{"10.0.0.0/8"}, outbound.Target{Host: "10.0.0.1", Port: 80}
		l.change(func() { l.private = private })
		tenant.HearPrivateHosts(private)
		route, current := tenant.Route()
		if recheck(); route.Check(t.Context(), target) != nil || current.Err() != nil {
			t.Fatal("the host is not open")
		}
		l.change(func() { l.private = nil })
		recheck()
		tenant.HearPrivateHosts(private)
		if route, _ = tenant.Route(); !errors.Is(route.Check(t.Context(), target), outbound.ErrPrivate) || current.Err() == nil {
			t.Fatal("the host is still open")
		}
	})
}
