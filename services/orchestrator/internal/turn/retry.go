package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = time.Minute
	// maxRetryAfter is the longest that a provider may ask a turn to wait.
	maxRetryAfter     = 15 * time.Minute
	maxRepairsPerStep = 16
	maxSamplersLost   = 10
	// outagesToFallBack is how many attempts a model that has a fallback gets.
	outagesToFallBack = 3
)

// errStepGivenUp says that a step has made way for another: a compaction, or one with another model.
var errStepGivenUp = errors.New("the step was given up")

// sample makes attempts at a step until one completes. Calls that a failed
// attempt made keep their place: the next attempt sees them and their results.
func (t *runner) sample(ctx context.Context, s *step, try func(context.Context, *step, int32) (*samplerv1.Failure, error)) error {
	policy := retryPolicy{model: s.model}
	for attempt := int32(1); ; attempt++ {
		failure, err := try(ctx, s, attempt)
		if failure == nil || err != nil {
			return err
		}
		if err := t.settleCalls(); err != nil {
			return err
		}
		next, err := policy.decide(failure, s.request.Prompt)
		if t.givesUp(ctx, s, failure, err != nil || policy.outages >= outagesToFallBack) {
			return cmp.Or(t.logRetry(s, attempt, failure, retry{givenUp: true}), errStepGivenUp)
		} else if err != nil {
			return err
		}
		if err := t.logRetry(s, attempt, failure, next); err != nil {
			return err
		}
		if err := chore.Sleep(ctx, next.delay); err != nil {
			return err
		}
		if s.compaction == nil {
			t.clock.Retried()
		}
	}
}

// givesUp reports whether another step can do what this one cannot, and readies the turn for that.
func (t *runner) givesUp(ctx context.Context, s *step, failure *samplerv1.Failure, triedEnough bool) bool {
	if isOverflow(failure) && s.compaction == nil {
		t.room.overflow = failure
		return true
	}
	if failure.GetOutage() && triedEnough && proto.Equal(nameOf(s.model), nameOf(t.info.Model)) {
		if fallback := t.fallback(ctx); fallback != nil {
			return t.fallBack(fallback, failure.GetError()) == nil
		}
	}
	return false
}

func (t *runner) logRetry(s *step, attempt int32, failure *samplerv1.Failure, next retry) error {
	return t.Journal.Commit(func(log *thread.Log) {
		if next.repair {
			repaired := &spindlev1.HistoryRepaired{Repair: failure.GetRepair(), Cause: failure.GetError()}
			log.Add(&spindlev1.Event{Kind: &spindlev1.Event_HistoryRepaired{HistoryRepaired: repaired}})
		}
		retried := &spindlev1.StepRetried{Step: s.number, Attempt: attempt, Error: failure.GetError(), Delay: durationpb.New(next.delay), GivenUp: next.givenUp}
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepRetried{StepRetried: retried}})
		s.request.Prompt = log.Prompt()
	})
}

// A retryPolicy decides on the failures of one step.
type retryPolicy struct {
	model                                         *samplerv1.Model
	requests, streams, repairs, samplers, outages int32
}

type retry struct {
	delay           time.Duration
	repair, givenUp bool
}

// decide returns how to try again, or the error that fails the turn.
func (p *retryPolicy) decide(failure *samplerv1.Failure, refused prompt.Prompt) (retry, error) {
	if _, helps := refused.Repaired(failure.GetRepair()); helps && p.repairs < maxRepairsPerStep {
		p.repairs++
		return retry{repair: true}, nil
	}
	if failure.GetOutage() {
		p.outages++
	}
	used, limit := &p.requests, p.model.GetRequestMaxRetries()
	if failure.GetError().GetCode() == spindlev1.ErrorCode_ERROR_CODE_SAMPLER_UNAVAILABLE {
		used, limit = &p.samplers, maxSamplersLost // That is no fault of the provider's.
	} else if failure.GetMidStream() {
		used, limit = &p.streams, p.model.GetStreamMaxRetries()
	}
	final := &fault.Turn{Code: failure.GetError().GetCode(), Message: failure.GetError().GetMessage(), Budget: failure.GetError().GetBudget()}
	advised := failure.GetRetryAfter().AsDuration()
	switch {
	case !failure.GetRetryable() || *used >= limit:
		return retry{}, final
	case advised > maxRetryAfter:
		final.Message += fmt.Sprintf(" (the provider asks for a wait of %s)", advised.Round(time.Second))
		return retry{}, final
	}
	*used++
	if failure.GetRetryAfter() != nil {
		return retry{delay: advised}, nil
	}
	return retry{delay: backoff(*used)}, nil
}

// backoff doubles with each retry, give or take a tenth so that threads do not return together.
func backoff(nth int32) time.Duration {
	delay := min(firstBackoff<<min(nth-1, 16), maxBackoff)
	return delay*9/10 + rand.N(delay/5) //nolint:gosec // Jitter is no secret.
}
