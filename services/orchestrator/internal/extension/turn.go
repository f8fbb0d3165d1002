package extension

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A Turn is what extensions may know and use of one. It is a snapshot: a step that has new permissions gets a new one.
type Turn struct {
	Thread
	Journal  Journal
	ID       string
	Started  time.Time
	Settings *spindlev1.Settings
	// UnderWay is whether an earlier owner left it at work, neither parked nor queued. Its commands may be running.
	UnderWay bool
	// WaitsCount is whether somebody has set its limit on running time, which then bounds all its calls' waits too.
	WaitsCount bool
	// HasGoal is whether its thread had one when this owner took it up.
	HasGoal bool
	// Farewell is its thread's farewell_sha256, as it was then.
	Farewell string
	// AgentName is empty if the thread runs no agent.
	AgentName string
	// Requirements bound whatever is granted or chosen during the turn.
	Requirements []*spindlev1.Requirements
	// Tenant is the tenant's configuration as it was when the turn's settings were fixed. It is nil for
	// a turn that ends before that, whose Settings have only a part of its thread's and its own layer.
	Tenant *spindlev1.TenantConfiguration
	// Fail ends the turn with an error, whatever it is doing, unless it has an outcome already.
	Fail func(error)
	// Go runs work beside the turn, until its context ends with the turn. The log may by then have another turn, or none.
	Go           func(work func(context.Context))
	Nest         Nest
	OutputSchema *structpb.Struct
	// Sandboxes have the permissions of the settings, with what people have granted since.
	Sandboxes sandbox.Set
	// Notes is where an extension keeps what it has learnt in this turn, under a key of its own type.
	Notes *sync.Map
	// Model is nil only for a turn that ends before its first step.
	Model *samplerv1.Model
	// EarlierModel is that of the thread's last step before this turn, or this model, took over. It is nil if there was none.
	EarlierModel *spindlev1.ModelName
}

// BeginCheckpoint has the turn's next commit place a checkpoint, which may be nil, in the log.
func (t *Turn) BeginCheckpoint(checkpoint *thread.Checkpoint) {
	if checkpoint != nil {
		_ = t.Journal.Stage(func(log *thread.Log) { log.BeginCheckpoint(*checkpoint) }) // After an error, no commit follows.
	}
}

// Now returns the time as the model is to have it, in the turn's zone.
func (t *Turn) Now() time.Time {
	now := time.Now()
	if set, err := time.Parse(time.RFC3339, t.Settings.GetCurrentTime()); err == nil {
		now = set.Add(max(0, now.Sub(t.Started)))
	}
	zone, err := settings.Zone(t.Settings)
	if err != nil {
		zone = time.UTC
	}
	return now.In(zone)
}

// TimeLimit returns the turn's limit on running time. Zero is none.
func (t *Turn) TimeLimit() time.Duration {
	return time.Duration(t.Settings.GetLimits().GetMaxRunningSeconds()) * time.Second
}

// TimeLeft returns how much of that limit the turn has not used.
func (t *Turn) TimeLeft(log *thread.Log) time.Duration {
	if t.WaitsCount {
		return t.TimeLimit() - log.Ran(time.Now())
	}
	return t.TimeLimit() - log.Worked(time.Now())
}

type shelfKey struct{}

// Shelf returns the turn's skills and plugins: those in its first sandbox or, until it has that, the latest.
// So a turn that is still starting sees a change, and one that is at work keeps what it has.
func (t *Turn) Shelf(ctx context.Context, from *library.Library) *library.Set {
	if len(t.Sandboxes) > 0 {
		if placed := t.Sandboxes[0].Stock(); placed != nil {
			return placed
		}
	} else if noted, has := t.Notes.Load(shelfKey{}); has {
		return noted.(*library.Set)
	}
	latest := from.Current(ctx, t.Key.Tenant.String())
	if len(t.Sandboxes) == 0 && t.Model != nil { // It has passed its gates.
		t.Notes.Store(shelfKey{}, latest)
	}
	return latest
}
