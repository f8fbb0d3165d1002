package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

// compact replaces the history by a summary, in the best way that works. Nothing is replaced unless a whole summary is committed.
func (t *runner) compact(ctx context.Context, plan *spindlev1.Compaction) (err error) {
	if err := t.recordConfiguration(ctx, nil); err != nil {
		return err
	}
	for _, s := range t.waysToCompact(ctx, plan) {
		if err = t.commitStep(ctx, s, func(*thread.Log) {}); err == nil {
			err = t.sample(ctx, s, t.summarize)
		}
		if _, failed := errors.AsType[*fault.Turn](err); !failed {
			break
		}
	}
	return err
}

func (t *runner) waysToCompact(ctx context.Context, plan *spindlev1.Compaction) (ways []*step) {
	// The model that made the history can read all of it.
	if reason := plan.GetReason(); reason == reasonDownshift || reason == reasonProviderSwitch {
		if earlier := t.other(ctx, t.info.EarlierModel.GetProvider(), t.info.EarlierModel.GetModel()); earlier != nil {
			ways = append(ways, &step{model: earlier, compaction: plan})
		}
	}
	if t.info.Model.GetCompactsRemotely() && t.info.Settings.GetCompactPrompt() == "" {
		ways = append(ways, &step{model: t.info.Model, tools: t.toolbox(), compaction: plan, remotely: true})
	}
	return append(ways, &step{model: t.info.Model, compaction: plan})
}

// summarize leaves out ever more of the oldest history until the request fits.
func (t *runner) summarize(ctx context.Context, s *step, _ int32) (*samplerv1.Failure, error) {
	defer t.clock.Begin(timing.Compaction)()
	item := &spindlev1.Item{StartTime: timestamppb.Now()}
	for unread, possible := 0, true; ; {
		var (
			summary strings.Builder
			last    *samplerv1.SampleEvent
			made    = proto.CloneOf(s.compaction)
		)
		err := t.Sampler.Sample(ctx, s.request.ForCompaction(unread, s.remotely, t.info.Settings.GetCompactPrompt()), func(events []*samplerv1.SampleEvent) error {
			for _, last = range events {
				summary.WriteString(textOf(last.GetItemDone().GetItem().GetMessage()))
				made.Opaque = cmp.Or(last.GetItemDone().GetItem().GetCompaction(), made.GetOpaque())
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		if last.GetCompleted() != nil {
			made.Summary, made.UnreadItems, item.Kind = summary.String(), int32(unread), &spindlev1.Item_Compaction{Compaction: made}
			return nil, t.commitSummary(s, item, last.GetCompleted().GetUsage())
		}
		if unread, possible = s.request.Prompt.NextCut(unread); !possible || !isOverflow(last.GetFailed()) {
			return last.GetFailed(), nil
		}
	}
}

func (t *runner) commitSummary(s *step, item *spindlev1.Item, usage *spindlev1.Usage) (failure error) {
	made := item.GetCompaction()
	err := t.Journal.Commit(func(log *thread.Log) {
		if strings.TrimSpace(made.GetSummary()) == "" && made.GetOpaque() == nil {
			failure = fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN, "the model wrote no summary, so the history is as it was")
		} else {
			warnOfLosses(log, s, made)
			if made.GetReason() == reasonUserRequested {
				t.clock.FirstToken()
			}
			log.AddItem(item)
		}
		completed := &spindlev1.StepCompleted{Step: s.number, Usage: usage, Profile: t.clock.Snapshot()}
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepCompleted{StepCompleted: completed}})
	})
	return cmp.Or(err, failure)
}

func warnOfLosses(log *thread.Log, s *step, made *spindlev1.Compaction) {
	if unread := made.GetUnreadItems(); unread > 0 {
		log.Warn(fmt.Sprintf("the history was too long to summarise whole, so the summary leaves out its %d oldest items", unread))
	}
	if s.request.Prompt.ForeignSummary(s.model.GetOrigin()) {
		log.Warn("an earlier summary could be read only by the provider that made it, so the model has lost that part of the history")
	}
	if size := int64(log.Projection.LastUserBytes()); size > made.GetKeptUserBytes() {
		log.Warn(fmt.Sprintf("the last message has %d bytes, of which the model keeps only the first and the last %d: attach long texts as files", size, made.GetKeptUserBytes()/2))
	}
}
