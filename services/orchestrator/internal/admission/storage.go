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
	measureTimeout  = 10 * time.Second
)

// storage knows about how much each tenant with a quota has stored.
type storage struct {
	measure   func(ctx context.Context, tenant uuid.UUID) (int64, error)
	measuring singleflight.Group
	// known has a measurement for each tenant.
	known sync.Map
}

type measurement struct {
	bytes int64
	stale time.Time
}

// excess says by what a tenant's storage is full, if it is, or would be with more bytes. Only a new measurement refuses
// anything, so a deletion makes room at once. One that fails refuses nothing: without Postgres, nothing is stored either.
func (s *storage) excess(ctx context.Context, tenant uuid.UUID, quota, adding int64) string {
	if quota == 0 {
		return ""
	}
	if last, known := s.known.Load(tenant); known && last.(measurement).bytes+adding < quota && time.Now().Before(last.(measurement).stale) {
		return ""
	}
	used, err, _ := s.measuring.Do(tenant.String(), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), measureTimeout)
		defer cancel()
		began := time.Now()
		bytes, err := s.measure(ctx, tenant)
		if err == nil {
			s.known.Store(tenant, measurement{bytes, time.Now().Add(max(leastFreshness, freshnessFactor*time.Since(began)))})
		}
		return bytes, err
	})
	if err != nil || used.(int64)+adding < quota {
		return ""
	}
	return fmt.Sprintf("the tenant's storage has no room for this, with %s used of %s: delete threads or environments, or have the quota raised",
		humanize.IBytes(uint64(used.(int64))), humanize.IBytes(uint64(quota)))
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
