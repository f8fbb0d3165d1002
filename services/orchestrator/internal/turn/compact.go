package turn

import (
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

// compact is a step with no tools, whose response replaces the history.
// Nothing is replaced unless a whole summary is committed.
func (t *runner) compact(ctx context.Context) error {
	s := &step{compacts: true}
	if err := t.recordConfiguration(ctx, nil); err != nil {
		return err
	}
	if err := t.commitStep(ctx, s, func(*thread.Log) {}); err != nil {
		return err
	}
	return t.sample(ctx, s, t.summarize)
}

// summarize leaves out ever more of the oldest history until the request fits.
func (t *runner) summarize(ctx context.Context, s *step, _ int32) (*samplerv1.Failure, error) {
	defer t.clock.Begin(timing.Compaction)()
	began, request := timestamppb.Now(), s.request
	for history := s.request.Prompt; ; {
		var (
			summary strings.Builder
			last    *samplerv1.SampleEvent
		)
		request.Prompt = history.ForSummary()
		err := t.Sampler.Sample(ctx, request, func(events []*samplerv1.SampleEvent) error {
			for _, last = range events {
				summary.WriteString(textOf(last.GetItemDone().GetItem().GetMessage()))
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if last.GetCompleted() != nil {
			return nil, t.commitSummary(s, summary.String(), began, last.GetCompleted().GetUsage())
		}
		shorter, possible := history.Shortened()
		if history = shorter; !possible || last.GetFailed().GetError().GetCode() != spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW {
			return last.GetFailed(), nil
		}
	}
}

func (t *runner) commitSummary(s *step, summary string, began *timestamppb.Timestamp, usage *spindlev1.Usage) (failure error) {
	err := t.Journal.Commit(func(log *thread.Log) {
		if strings.TrimSpace(summary) == "" {
			failure = fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN, "the model wrote no summary, so the history is as it was")
		} else {
			t.clock.FirstToken()
			log.AddItem(&spindlev1.Item{StartTime: began, Kind: &spindlev1.Item_Compaction{Compaction: &spindlev1.Compaction{Summary: summary}}})
		}
		completed := &spindlev1.StepCompleted{Step: s.number, Usage: usage, Profile: t.clock.Snapshot()}
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepCompleted{StepCompleted: completed}})
	})
	if err != nil {
		return err
	}
	return failure
}
