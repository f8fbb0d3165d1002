// Package errand lets a feature put a question to a model. Each is asked in a thread of its own, which no API shows,
// and which has one turn, no tools and no context. So it is budgeted, retried, accounted and taken over like any turn.
package errand

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// Label is the one under which an errand's fact has its kind.
	Label = "errand"
	// maxSteps leaves room for two answers that miss their schema, and for a provider that pauses a search.
	maxSteps = 6
)

// ErrTimedOut reports an errand that had no outcome in time, or was called off.
var ErrTimedOut = errors.New("the model did not answer in time")

// An Errand is one question.
type Errand struct {
	// Key makes it one of a kind: whoever asks again under the same key gets the first one's outcome.
	Key thread.Key
	*spindlev1.Errand
	// Settings are laid over the operator's and the tenant's.
	Settings *spindlev1.Settings
	Labels   map[string]string
	// Timeout counts from its creation, and covers waits for a model's capacity too.
	Timeout time.Duration
	// Input is called only if the errand has yet to be created. Its images go among the blobs.
	Input func(context.Context, extension.Blobs) (*spindlev1.Input, error)
}

// KeyOf derives an errand's key from its occasion, such as a call's id.
func KeyOf(tenant uuid.UUID, kind, occasion string) thread.Key {
	return thread.Key{Tenant: tenant, ID: uuid.NewSHA1(tenant, []byte(kind+"/"+occasion)), Internal: true}
}

// Thread returns the errand's thread, as it is created.
func (e Errand) Thread() *spindlev1.Thread {
	labels := map[string]string{}
	maps.Copy(labels, e.Labels)
	labels[Label] = e.GetKind()
	settings := proto.CloneOf(e.Settings)
	proto.Merge(settings, &spindlev1.Settings{Limits: &spindlev1.Limits{MaxSteps: maxSteps, MaxRunningSeconds: int32(e.Timeout / time.Second)}})
	return &spindlev1.Thread{Errand: e.Errand, Ephemeral: true, Labels: labels, Settings: settings}
}

// An Outcome is an errand's turn, once it has ended.
type Outcome struct {
	Turn *spindlev1.Turn
	// Messages are all the model's, and Blobs has their images.
	Messages []*spindlev1.AgentMessage
	Blobs    extension.Blobs
}

// Err says why the errand has no answer, if it has none. It is never an error that would fail a turn.
func (o *Outcome) Err() error {
	switch failure := o.Turn.GetError(); {
	case o.Turn.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_COMPLETED:
		return nil
	case failure == nil, failure.GetCode() == spindlev1.ErrorCode_ERROR_CODE_TIME_LIMIT:
		return ErrTimedOut
	default:
		return errors.New(failure.GetMessage())
	}
}

// Decode reads an answer that has passed its input's output schema.
func (o *Outcome) Decode(into any) error {
	if err := o.Err(); err != nil {
		return err
	}
	encoded, err := o.Turn.GetOutput().MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// Schema returns the output schema of an object that has no other properties than these. It panics unless they are JSON.
func Schema(properties string, required ...string) *structpb.Struct {
	schema := &structpb.Struct{}
	text := `{"type":"object","additionalProperties":false,"required":` + extension.JSON(required) + `,"properties":` + properties + "}"
	if err := protojson.Unmarshal([]byte(text), schema); err != nil {
		panic(err)
	}
	return schema
}

// Text returns an input of one text.
func Text(text string, schema *structpb.Struct) *spindlev1.Input {
	return &spindlev1.Input{Parts: []*spindlev1.Part{extension.TextPart(text)}, OutputSchema: schema}
}

// A Runner has errands run, on any node.
type Runner interface {
	// Advance creates an errand unless it exists, and returns its outcome, or nil if it has none yet.
	Advance(context.Context, Errand) (*Outcome, error)
	// Await is Advance until there is an outcome. It goes on through an outage. Ending ctx leaves the errand running.
	Await(context.Context, Errand) (*Outcome, error)
	// CallOff stops an errand, if it exists and is running.
	CallOff(context.Context, thread.Key) error
}

type oneAtATimeKey struct{}

// Run has an errand run for a turn, on all the budgets that bound that. Its settings need name no model.
func Run(ctx context.Context, runner Runner, turn *extension.Turn, e Errand) (*Outcome, error) {
	limits := proto.CloneOf(turn.Settings.GetLimits())
	budget := spend.NewLimit(limits.GetTurnTokens(), limits.GetTurnUsd())
	if budget.Binds() { // Each may spend all that is left, so they take turns.
		noted, _ := turn.Notes.LoadOrStore(oneAtATimeKey{}, semaphore.NewWeighted(1))
		one := noted.(*semaphore.Weighted)
		if one.Acquire(ctx, 1) != nil {
			return nil, context.Cause(ctx)
		}
		defer one.Release(1)
	}
	err := turn.Journal.Read(func(log *thread.Log) {
		e.Labels = log.Summary().GetLabels()
		// What is left must not read as no limit. An errand that cannot be paid for then fails as any turn does.
		left := budget.Left(log.Turn.Spending.WithErrands())
		if limits.GetTurnTokens() > 0 {
			limits.TurnTokens = max(left.Tokens, 1)
		}
		if limits.GetTurnUsd() > 0 {
			limits.TurnUsd = float64(max(left.NanoUSD, 1)) / 1e9
		}
	})
	if err != nil {
		return nil, err
	}
	e.RootThreadId = turn.Root().ID.String()
	e.Settings.Limits, e.Settings.Priority, e.Settings.ModelProvider = limits, turn.Settings.GetPriority(), turn.Model.GetProvider()
	e.Settings.Model = cmp.Or(e.Settings.GetModel(), turn.Model.GetName())
	if e.Settings.GetModel() == turn.Model.GetName() && slices.Contains(turn.Model.GetReasoningEfforts(), "low") {
		e.Settings.ReasoningEffort = "low" // A call is waiting.
	}
	outcome, err := runner.Await(ctx, e)
	if err != nil {
		return nil, err
	}
	return outcome, turn.Journal.Stage(func(log *thread.Log) {
		log.ChargeErrand(&spindlev1.ErrandCharged{ErrandId: e.Key.ID.String(), Kind: e.GetKind(), Spend: outcome.Turn.GetSpend()})
	})
}

// Register keeps an errand from being answered from a summary of its input.
func Register(registry *extension.Registry) {
	registry.BeforeCompaction = append(registry.BeforeCompaction, func(_ context.Context, turn *extension.Turn, _ spindlev1.CompactionReason) error {
		return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW, "the question is too long for %s", turn.Model.GetName())
	})
}
