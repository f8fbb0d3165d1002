// Package admission holds each tenant to its quotas, its share and its budgets. The API asks it
// before it takes work on, and turns meet it as an extension. Work that nothing limits passes at no cost.
package admission

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// maxWait is how long a turn waits for its share at one time.
	maxWait = 24 * time.Hour

	urgentFactor, leastUrgentPerMinute = 10, 600
)

var errWaitedTooLong = fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA, "the turn has waited %s for its share: send its input again", maxWait)

// Config is what admission stands on.
type Config struct {
	Tenants settings.Tenants
	// Allowance returns that of a tenant which Tenants has been asked about. It never waits.
	Allowance func(tenant uuid.UUID) *spindlev1.Allowance
	Shares    *share.Client
	Ledger    *ledger.Ledger
	// StoredBytes measures a tenant's storage.
	StoredBytes func(ctx context.Context, tenant uuid.UUID) (int64, error)
	// Limits returns those of a thread's own layer of settings.
	Limits func(context.Context, thread.Key) (*spindlev1.Limits, error)
	// Occupy counts a turn as having a slot on an executor.
	Occupy func(share.Party) (release func())
	// CommitDelay is how long this node's commits have lately stood in line.
	CommitDelay func() time.Duration
}

// A Gate is safe for concurrent use.
type Gate struct {
	config  Config
	places  places
	storage storage
	working working

	// life ends the watchers of processes, which lingering has by thread.
	life      context.Context
	end       context.CancelFunc
	watchers  sync.WaitGroup
	lingering sync.Map
}

// New returns a gate, which must be closed once no turn is running.
func New(config Config) *Gate {
	g := &Gate{config: config, places: places{held: map[placeKey]*place{}}, storage: storage{measure: config.StoredBytes}}
	g.life, g.end = context.WithCancel(context.Background())
	g.storage.life = g.life
	return g
}

// Close waits for the gate's goroutines.
func (g *Gate) Close() {
	g.end()
	g.watchers.Wait()
}

// Register adds the hooks.
func (g *Gate) Register(registry *extension.Registry) {
	registry.TurnGates = append(registry.TurnGates, g.joinQueue, g.enterUnpaused, g.awaitPlace, g.working.enter)
	registry.BeforeStep = append(registry.BeforeStep, g.checkStorage)
	registry.Background = append(registry.Background, g.occupySlot)
	registry.Parking = append(registry.Parking, g.watchProcesses)
	registry.Cleanup = append(registry.Cleanup, func(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
		if ending.UsedExecutor {
			g.watchProcesses(ctx, turn)
		}
	})
	registry.PrewarmVetoes = append(registry.PrewarmVetoes, func(turn *extension.Turn) bool {
		// A sub-agent's own settings need not show its root's budget.
		return turn.SubAgent != nil || turnLimit(turn).Binds() || len(sharedBudgets(turn, turn.Tenant, nil)) > 0 || turn.Tenant.GetPause() != nil
	})
	g.RegisterRequests(registry)
}

// RegisterRequests adds only the hook for requests to models. It is all that an errand meets: the turn that waits for one has the tenant's place.
func (g *Gate) RegisterRequests(registry *extension.Registry) { registry.RequestGate = g.admitRequest }

// tenant returns the configuration as it is now, so that a change reaches turns that are running.
func (g *Gate) tenant(ctx context.Context, turn *extension.Turn) (*spindlev1.TenantConfiguration, error) {
	return g.config.Tenants.Get(ctx, turn.Key.Tenant, func() (*spindlev1.TenantConfiguration, error) { return turn.Tenant, nil })
}

func (g *Gate) allowance(ctx context.Context, turn *extension.Turn) (*spindlev1.Allowance, error) {
	current, err := g.tenant(ctx, turn)
	return current.GetAllowance(), err
}

func partyOf(turn *extension.Turn, allowance *spindlev1.Allowance) share.Party {
	return share.Party{Tenant: turn.Key.Tenant, Weight: allowance.GetQuotas().GetWeight(), Priority: turn.Settings.GetPriority()}
}

// A wait tells a turn's followers what it waits for. Its zero value has said nothing.
type wait struct{ said bool }

func (w *wait) begin(turn *extension.Turn, why *spindlev1.ShareWait) {
	w.said = true
	_ = turn.Journal.Commit(func(log *thread.Log) { log.AwaitShare(why) }) // An error has ended the wait.
}

// end writes, by Commit or by Stage, that the wait is over.
func (w *wait) end(write func(func(*thread.Log)) error) {
	if w.said {
		_ = write(func(log *thread.Log) { log.AwaitShare(nil) }) // The turn's next write fails too.
	}
}

// A Lane is a kind of request with a rate of its own, which no other kind can use up.
type Lane string

// All but the usual lane have a higher rate than the tenant's.
const (
	LaneUsual Lane = ""
	// LaneUrgent is for requests that end waits and work.
	LaneUrgent Lane = "/urgent"
	// LaneKeys lets an admin revoke a key that is flooding the others.
	LaneKeys Lane = "/keys"
)

// CountRequest takes one of a tenant's requests off its rate, or refuses it.
func (g *Gate) CountRequest(tenant uuid.UUID, quotas *spindlev1.Quotas, lane Lane) error {
	perMinute := quotas.GetRequestsPerMinute()
	if perMinute == 0 {
		return nil
	}
	if lane != LaneUsual {
		perMinute = max(min(perMinute, math.MaxInt32/urgentFactor)*urgentFactor, leastUrgentPerMinute)
	}
	if retryAfter, allowed := g.config.Shares.Allow(tenant.String()+string(lane), perMinute); !allowed {
		return fault.Later(retryAfter, "the tenant is over its %d requests a minute: try again in %s", perMinute, retryAfter.Round(time.Millisecond))
	}
	return nil
}
