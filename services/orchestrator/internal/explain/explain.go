// Package explain shows what the model was sent in a past step, and why. It
// stores nothing: it folds the log to that step, as the step's owner had.
package explain

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const turnsPerLook = 200

// A Thread is one whose steps can be explained.
type Thread struct {
	Store   *store.Store
	Sampler *model.Client
	Key     thread.Key
	// LastSeq is where its log ends.
	LastSeq int64
}

// A step is one in the log, and then its request.
type step struct {
	number  int64
	turnID  string
	started *spindlev1.StepStarted
	attempt int32
	// seq is the event after which its last attempt was made.
	seq    int64
	usage  *spindlev1.Usage
	unread int

	state         thread.State
	configuration *spindlev1.Configuration
	request       model.Request
}

// Explain explains a step, or the last for number zero.
func (t Thread) Explain(ctx context.Context, asked *spindlev1.ExplainStepRequest) (*spindlev1.Explanation, error) {
	s, err := t.step(ctx, asked.GetStep())
	if err != nil {
		return nil, err
	}
	explanation := &spindlev1.Explanation{
		Step: s.number, TurnId: s.turnID, StepInTurn: s.started.GetStep(), Attempt: s.attempt, Model: s.state.Model,
		Compaction: s.started.GetCompaction(), Configuration: s.configuration, Usage: s.usage,
	}
	parts := partsOf(s.request)
	explanation.Parts = describe(parts, asked.GetFind(), s.usage.GetInputTokens())
	if s.number > 1 {
		before, err := t.step(ctx, s.number-1)
		if err != nil {
			return nil, err
		}
		explanation.CacheBreak = cacheBreak(before, s, parts, explanation.GetParts())
	}
	if asked.GetIncludeBody() {
		rendered, err := t.Sampler.Conversation(t.renderedAs(s), t.Store.Blobs(t.Key)).Render(ctx, s.request)
		if err != nil {
			return nil, err
		}
		explanation.Url, explanation.HttpHeaders, explanation.Body = rendered.GetUrl(), rendered.GetHttpHeaders(), rendered.GetBody()
	}
	return explanation, nil
}

// renderedAs returns the thread that made a step, which for a fork may be an ancestor.
func (t Thread) renderedAs(s *step) thread.Key {
	return thread.Key{Tenant: t.Key.Tenant, ID: uuid.MustParse(s.state.Summary().GetId())}
}

func (t Thread) step(ctx context.Context, number int64) (*step, error) {
	s, err := t.find(ctx, number)
	if err != nil {
		return nil, err
	}
	if err := t.Store.Fold(ctx, t.Key, s.seq, &s.state); err != nil {
		return nil, err
	}
	blobs, setup := t.Store.Blobs(t.Key), &samplerv1.Setup{}
	if s.configuration, err = settings.Load(ctx, blobs, s.state.ConfigurationSHA256); err != nil {
		return nil, err
	}
	encoded, err := blobs.Get(ctx, s.state.SetupSHA256)
	if err == nil {
		err = proto.Unmarshal(encoded, setup)
	}
	if err != nil {
		return nil, fmt.Errorf("load a step's setup: %w", err)
	}
	if s.request, err = model.RequestOf(&s.state, setup); s.started.GetCompaction() != 0 {
		s.request = s.request.ForCompaction(s.unread, s.started.GetCompactsRemotely(), s.configuration.GetSettings().GetCompactPrompt())
	}
	return s, err
}

// find looks through the turns from the newest, and then through the events of the one that has the step.
func (t Thread) find(ctx context.Context, number int64) (*step, error) {
	for page := (store.Page{Size: turnsPerLook, NewestFirst: true}); ; {
		turns, next, err := t.Store.Turns(ctx, t.Key, page)
		if err != nil {
			return nil, err
		}
		for _, turn := range slices.DeleteFunc(turns, func(turn *spindlev1.Turn) bool {
			return turn.GetFirstStep() == 0 || number > 0 && turn.GetFirstStep() > number
		}) {
			found, steps, err := t.findIn(ctx, turn, number)
			if found != nil || err != nil {
				return found, err
			} else if number > 0 {
				return nil, fault.Invalid("step", "the thread has had %d steps", turn.GetFirstStep()+steps-1)
			}
		}
		if page.Cursor = next; next == 0 {
			return nil, fault.New(fault.KindConflict, "the thread has not asked the model anything yet")
		}
	}
}

func (t Thread) findIn(ctx context.Context, turn *spindlev1.Turn, number int64) (found *step, steps int64, _ error) {
	stored, err := t.Store.Turn(ctx, t.Key, uuid.MustParse(turn.GetId()))
	if err != nil {
		return nil, 0, err
	}
	through := t.LastSeq
	if stored.GetEndTime() != nil {
		through = stored.LastSeq
	}
	current := &step{}
	err = t.Store.Scan(ctx, t.Key, stored.FirstSeq, through, func(event *spindlev1.Event) {
		if started := event.GetStepStarted(); started != nil && event.GetTurnId() == turn.GetId() {
			current = &step{number: turn.GetFirstStep() + steps, turnID: turn.GetId(), started: started, attempt: 1, seq: event.GetSeq()}
			if steps++; number == 0 || number == current.number {
				found = current
			}
		}
		current.note(event)
	})
	return found, steps, err
}

func (s *step) note(event *spindlev1.Event) {
	if retried := event.GetStepRetried(); retried != nil && !retried.GetGivenUp() {
		s.attempt, s.seq = retried.GetAttempt()+1, event.GetSeq()
	}
	if completed := event.GetStepCompleted(); completed != nil {
		s.usage = completed.GetUsage()
	}
	if compaction := event.GetItemCompleted().GetCompaction(); compaction != nil {
		s.unread = int(compaction.GetUnreadItems())
	}
}
