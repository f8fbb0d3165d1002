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
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

// leastOutputTokens is the least of each tool's output that a model is shown when it summarises.
const leastOutputTokens = 100

// compact waits until no call is open, and lets extensions see it before and after.
func (t *runner) compact(ctx context.Context, plan *spindlev1.Compaction) error {
	if err := cmp.Or(t.settleNested(ctx), t.recordConfiguration(nil)); err != nil {
		return err
	}
	tell := func(hooks []func(context.Context, *extension.Turn, spindlev1.CompactionReason) error) error {
		for _, hook := range hooks {
			if err := hook(ctx, t.info, plan.GetReason()); err != nil {
				return err
			}
		}
		return nil
	}
	if err := tell(t.Extensions.BeforeCompaction); err != nil {
		return err
	}
	if err := t.replaceHistory(ctx, plan); err != nil {
		return err
	}
	return tell(t.Extensions.AfterCompaction)
}

// replaceHistory puts a summary in its place, in the best way that works. Nothing is replaced unless a whole summary is committed.
func (t *runner) replaceHistory(ctx context.Context, plan *spindlev1.Compaction) (err error) {
	var history prompt.Prompt
	if err := t.Journal.Read(func(log *thread.Log) { history = log.Prompt() }); err != nil {
		return err
	}
	for _, s := range t.waysToCompact(ctx, plan, history) {
		t.fit(s, history)
		if err = t.commitStep(ctx, s, func(*thread.Log) {}); err == nil {
			err = t.sample(ctx, s, t.summarize)
		}
		// A budget that is used up is no reason to settle for a worse summary, or for none.
		if failure, failed := errors.AsType[*fault.Turn](err); !failed || ctx.Err() != nil || failure.Code == spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED {
			return err
		}
	}
	if plan.GetReason() != reasonProviderSwitch {
		return err
	}
	// The summary stays, for when its provider is back.
	t.room.unreadable = true
	return t.Journal.Stage(func(log *thread.Log) {
		log.Warn("an earlier summary can be read only by the provider that made it, so the model does without that part of the history")
	})
}

// waysToCompact shows the tools wherever it can: that keeps the cached prefix, and some providers refuse calls in a history without them.
func (t *runner) waysToCompact(ctx context.Context, plan *spindlev1.Compaction, history prompt.Prompt) (ways []*step) {
	own := t.info.Model
	// The model that made the history can read all of it.
	if t.info.EarlierModel != nil && (plan.GetReason() == reasonDownshift || history.ForeignSummary(own.GetOrigin())) {
		if earlier := t.usable(t.Sampler.Recall(ctx, t.info.EarlierModel)); earlier != nil && !history.ForeignSummary(earlier.GetOrigin()) {
			ways = append(ways, &step{model: earlier, tools: t.toolbox(earlier), compaction: plan})
		}
	}
	if plan.GetReason() == reasonProviderSwitch {
		return ways
	}
	if own.GetCompactsRemotely() && t.info.Settings.GetCompactPrompt() == "" {
		ways = append(ways, &step{model: own, tools: t.toolbox(own), compaction: plan, remotely: true})
	}
	// The last is for a server that lets the model call a tool all the same.
	return append(ways, &step{model: own, tools: t.toolbox(own), compaction: plan}, &step{model: own, compaction: plan})
}

// fit makes a request for a summary short enough, as far as estimates tell: by abridging tools' outputs, and then by leaving out the oldest items.
func (t *runner) fit(s *step, history prompt.Prompt) {
	room := t.room.forSummary(s.model, s.model == t.info.Model) - setupTokens(s.model, s.tools)
	outputTokens := s.model.GetToolOutputTokens()
	for outputTokens > leastOutputTokens && history.FittedTokens(outputTokens) > room {
		outputTokens /= 2
	}
	if history.FittedTokens(outputTokens) < history.FittedTokens(s.model.GetToolOutputTokens()) {
		s.model = proto.CloneOf(s.model)
		s.model.ToolOutputTokens = outputTokens
	}
	for possible := true; possible && history.Without(s.unread).FittedTokens(outputTokens) > room; {
		s.unread, possible = history.NextCut(s.unread)
	}
}

// summarize leaves out ever more of the oldest history until the request, and its answer, fit.
func (t *runner) summarize(ctx context.Context, s *step, _ int32) (*samplerv1.Failure, error) {
	defer t.clock.Begin(timing.Compaction)()
	item := &spindlev1.Item{StartTime: timestamppb.Now()}
	for {
		made, last, err := t.askForSummary(ctx, s)
		if err != nil {
			return nil, err
		}
		if last.GetCompleted() != nil && (strings.TrimSpace(made.GetSummary()) != "" || made.GetOpaque() != nil) {
			item.Kind = &spindlev1.Item_Compaction{Compaction: made}
			return nil, t.commitSummary(s, item, last.GetCompleted().GetUsage())
		}
		if usage := cmp.Or(last.GetCompleted().GetUsage(), last.GetFailed().GetUsage()); usage != nil {
			err = t.Journal.Stage(func(log *thread.Log) {
				log.Add(&spindlev1.Event{Kind: &spindlev1.Event_UsageReported{UsageReported: usage}})
			})
		}
		failure := last.GetFailed()
		if failure == nil {
			return nil, cmp.Or(err, fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN, "the model wrote no summary, so the history is as it was"))
		}
		tooLong := isOverflow(failure) || failure.GetPromptCut() || failure.GetError().GetCode() == spindlev1.ErrorCode_ERROR_CODE_OUTPUT_LIMIT
		if err != nil || !tooLong {
			return failure, err
		}
		var possible bool
		if s.unread, possible = s.request.Prompt.NextCut(s.unread); !possible {
			return failure, nil
		}
	}
}

// askForSummary returns what came of one request, and the event that ended it.
func (t *runner) askForSummary(ctx context.Context, s *step) (made *spindlev1.Compaction, last *samplerv1.SampleEvent, _ error) {
	if err := t.renewPass(ctx, s); err != nil {
		return nil, nil, err
	}
	made = proto.CloneOf(s.compaction)
	made.UnreadItems = int32(s.unread)
	err := t.send(ctx, s, func(events []*samplerv1.SampleEvent) error {
		for _, last = range events {
			made.Summary += textOf(last.GetItemDone().GetItem().GetMessage())
			made.Opaque = cmp.Or(last.GetItemDone().GetItem().GetCompaction(), made.GetOpaque())
		}
		return nil
	})
	return made, last, err
}

func (t *runner) commitSummary(s *step, item *spindlev1.Item, usage *spindlev1.Usage) error {
	// A model that was not shown its last calls may only make them again, so one request that fits then proves nothing.
	t.room.owed = min(s.unread, 1) + 1
	return t.Journal.Commit(func(log *thread.Log) {
		warnOfLosses(log, s, item.GetCompaction())
		if s.compaction.GetReason() == reasonUserRequested {
			t.clock.FirstToken()
		}
		log.AddItem(item)
		completed := &spindlev1.StepCompleted{Step: s.number, Usage: usage, Profile: t.clock.Snapshot()}
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepCompleted{StepCompleted: completed}})
	})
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
