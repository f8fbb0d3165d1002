package admission

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"
	"golang.org/x/sync/singleflight"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	// A measurement holds for this long, or for so many times as long as it took.
	leastFreshness  = 2 * time.Second
	freshnessFactor = 50
	noticeable      = 10 * time.Millisecond
	// Work waits for a measurement for measurePatience, and then goes by the last while this one goes on.
	measurePatience = 10 * time.Second
	measureTimeout  = 5 * time.Minute
)

// storage knows about how much each tenant with a quota has stored.
type storage struct {
	measure func(ctx context.Context, tenant uuid.UUID) (int64, error)
	// life ends measurements.
	life      context.Context
	measuring singleflight.Group
	// known has a measurement for each tenant.
	known sync.Map
}

type measurement struct {
	bytes int64
	stale time.Time
	// ageing is when to begin the next, so that a busy tenant's work does not wait for it. It is zero if that would be no wait to speak of.
	ageing time.Time
	// standsIn is whether it is an old one, kept because a newer failed or is late.
	standsIn bool
}

// excess says by what a tenant's storage is full, if it is, or would be with more bytes. A refusal
// takes a new measurement if one can be had, so a deletion makes room at once.
func (s *storage) excess(ctx context.Context, tenant uuid.UUID, quota, adding int64) string {
	if quota == 0 {
		return ""
	}
	known, _ := s.known.LoadOrStore(tenant, measurement{})
	last := known.(measurement)
	if !time.Now().Before(last.stale) || last.bytes+adding >= quota && !last.standsIn {
		last = s.renew(ctx, tenant, last)
	} else if !last.ageing.IsZero() && time.Now().After(last.ageing) {
		s.begin(tenant, last)
	}
	if last.bytes+adding < quota {
		return ""
	}
	return fmt.Sprintf("the tenant's storage has no room for this, with %s used of %s: delete threads or environments, or have the quota raised",
		humanize.IBytes(uint64(last.bytes)), humanize.IBytes(uint64(quota)))
}

// renew returns a new measurement, or else the last.
func (s *storage) renew(ctx context.Context, tenant uuid.UUID, last measurement) measurement {
	select {
	case taken := <-s.begin(tenant, last):
		return taken.Val.(measurement)
	case <-time.After(measurePatience):
		s.known.CompareAndSwap(tenant, last, measurement{bytes: last.bytes, stale: time.Now().Add(measureTimeout), standsIn: true})
	case <-ctx.Done():
	}
	return last
}

// begin starts a measurement, unless one is under way.
func (s *storage) begin(tenant uuid.UUID, last measurement) <-chan singleflight.Result {
	return s.measuring.DoChan(tenant.String(), func() (any, error) { return s.take(tenant, last), nil })
}

func (s *storage) take(tenant uuid.UUID, last measurement) measurement {
	ctx, cancel := context.WithTimeout(s.life, measureTimeout)
	defer cancel()
	began := time.Now()
	bytes, err := s.measure(ctx, tenant)
	freshness := max(leastFreshness, freshnessFactor*time.Since(began))
	if err != nil {
		bytes, freshness = last.bytes, min(freshness, measureTimeout)
	}
	taken := measurement{bytes: bytes, stale: time.Now().Add(freshness), standsIn: err != nil}
	if err == nil && time.Since(began) > noticeable {
		taken.ageing = taken.stale.Add(-freshness / 4)
	}
	s.known.Store(tenant, taken)
	return taken
}

// AdmitBytes refuses a request that would store about so many bytes, if the tenant has no room for them.
func (g *Gate) AdmitBytes(ctx context.Context, tenant uuid.UUID, quotas *spindlev1.Quotas, bytes int) error {
	if excess := g.storage.excess(ctx, tenant, quotas.GetStorageBytes(), int64(bytes)); excess != "" {
		return fault.New(fault.KindLimit, "%s", excess)
	}
	return nil
}

func (g *Gate) checkStorage(ctx context.Context, turn *extension.Turn) error {
	allowance, err := g.allowance(ctx, turn)
	if excess := g.storage.excess(ctx, turn.Key.Tenant, allowance.GetQuotas().GetStorageBytes(), 0); excess != "" {
		return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA, "%s", excess)
	}
	return err
}
