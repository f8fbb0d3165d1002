package admission

import (
	"context"
	"errors"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// pausePollInterval is how often a held turn looks at this node's copy of its tenant's configuration.
const pausePollInterval = 250 * time.Millisecond

// errPausedMeanwhile ends a request's wait for its share, which it must not keep through a pause.
var errPausedMeanwhile = errors.New("the tenant was paused while a request waited")

func explainPause(pause *spindlev1.Pause) string {
	if pause.GetReason() == "" {
		return "an operator has paused the tenant"
	}
	return "an operator has paused the tenant (" + pause.GetReason() + ")"
}

// RefuseIfPaused is for new inputs and set-up scripts.
func RefuseIfPaused(tenant *spindlev1.TenantConfiguration) error {
	if tenant.GetPause() == nil {
		return nil
	}
	return fault.New(fault.KindConflict, "%s: try again once it is resumed", explainPause(tenant.GetPause()))
}

// enterUnpaused holds a turn that has not begun its work, which therefore takes no sandbox.
func (g *Gate) enterUnpaused(ctx context.Context, turn *extension.Turn) (leave func(), err error) {
	if !turn.UnderWay {
		_, err = g.unpaused(ctx, turn, true)
	}
	return stay, err
}

// unpaused returns the tenant's configuration as soon as the tenant is not paused.
func (g *Gate) unpaused(ctx context.Context, turn *extension.Turn, queued bool) (*spindlev1.TenantConfiguration, error) {
	var held wait
	var began time.Time
	for {
		tenant, err := g.tenant(ctx, turn)
		switch {
		case err != nil:
			return nil, err
		case tenant.GetPause() == nil:
			held.end(turn.Journal.Commit)
			return tenant, nil
		case !held.said:
			began = time.Now()
			held.begin(turn, &spindlev1.ShareWait{Reason: explainPause(tenant.GetPause()), Queued: queued})
		case time.Since(began) > maxWait:
			return nil, errWaitedTooLong
		}
		if err := chore.Sleep(ctx, pausePollInterval); err != nil {
			return nil, err
		}
	}
}
