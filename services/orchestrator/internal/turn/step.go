package turn

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A step is one snapshot of what the model is shown and of what its calls run.
type step struct {
	number int32
	model  *samplerv1.Model
	tools  toolbox
	// compaction is set if it asks for a summary, and remotely if that is to be the provider's own.
	compaction *spindlev1.Compaction
	remotely   bool
	// unread is how many of the oldest items it leaves out.
	unread  int
	request model.Request
	// threadLimits are read afresh for each request.
	threadLimits *spindlev1.Limits
	// requests counts how often it has been sent.
	requests int
}

// next reads from the log what the turn needs now. An answer stands only once its reviewers have no feedback.
func (t *runner) next(ctx context.Context) (need thread.Need, err error) {
	var (
		answer  extension.Answer
		granted thread.Grants
	)
	err = t.Journal.Read(func(log *thread.Log) {
		need, granted, t.files, t.pending = log.Turn.Need(), log.Granted(), log.Files, slices.Clone(log.Turn.Pending)
		answer = extension.Answer{Text: log.Turn.Answer, Rejections: log.Turn.Rejections}
	})
	if err == nil {
		err = t.grant(ctx, granted)
	}
	if err != nil || need != thread.NeedsNothing {
		return need, err
	}
	if err := t.settleNested(ctx); err != nil {
		return need, err
	}
	for _, review := range t.Extensions.Reviewers {
		feedback, err := review(ctx, t.info, answer)
		if err != nil {
			return need, err
		}
		if feedback != "" {
			return thread.NeedsStep, t.Journal.Stage(func(log *thread.Log) {
				log.AddContext(&spindlev1.ContextMessage{Kind: thread.FeedbackKind, Role: spindlev1.Role_ROLE_USER, Text: feedback, StandsAlone: true})
			})
		}
	}
	return need, nil
}

// step samples once, unless the history must be compacted first. Its first commit holds the last results, changed context, waiting input and the step itself.
func (t *runner) step(ctx context.Context) error {
	if err := t.runHooks(ctx, t.Extensions.BeforeStep); err != nil {
		return err
	}
	news, err := t.gather(ctx)
	if err != nil {
		return err
	}
	s := &step{model: t.info.Model, tools: t.toolbox(t.info.Model)}
	var (
		compaction *spindlev1.Compaction
		futile     error
	)
	err = t.Journal.Read(func(log *thread.Log) {
		compaction, futile = t.planCompaction(&log.State, s.tools, news.tokens(&log.State))
	})
	if err := cmp.Or(err, futile); err != nil {
		return err
	} else if compaction != nil {
		return t.compact(ctx, compaction)
	}
	if err := t.commitStep(ctx, s, news.addTo); err != nil {
		return err
	}
	t.nest.admit(t.info, s.tools)
	return t.sample(ctx, s, t.attempt)
}

func (t *runner) runHooks(ctx context.Context, hooks []func(context.Context, *extension.Turn) error) error {
	for _, hook := range hooks {
		if err := hook(ctx, t.info); err != nil {
			return err
		}
	}
	return nil
}

// startBackground comes before a turn's first request or call under this owner. It may be repeated.
func (t *runner) startBackground() {
	t.backgroundStarted.Do(func() {
		info := t.info
		for _, work := range t.Extensions.Background {
			info.Go(func(ctx context.Context) { work(ctx, info) })
		}
	})
}

// commitStep logs a step after whatever `before` adds, once its first request may go ahead, and completes that request.
func (t *runner) commitStep(ctx context.Context, s *step, before func(*thread.Log)) (unsendable error) {
	setup := t.setupOf(s)
	if err := t.storeSetup(setup); err != nil {
		return fmt.Errorf("store the step's setup: %w", err)
	}
	t.startBackground()
	var draft model.Request
	err := t.Journal.Stage(func(log *thread.Log) {
		before(log)
		s.threadLimits = log.Limits()
		draft, unsendable = model.RequestOf(&log.State, setup)
	})
	if err := cmp.Or(err, unsendable); err != nil {
		return err
	}
	err = t.obtainPass(ctx, s, draft, func(log *thread.Log) {
		s.number = log.Turn.Steps + 1
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepStarted{StepStarted: t.startOf(s, &log.State)}})
		s.request, unsendable = model.RequestOf(&log.State, setup)
	})
	if err != nil {
		return err
	}
	for _, observe := range t.Extensions.StepStarted {
		observe(t.info)
	}
	return unsendable
}

// startOf leaves out what is the same as in the last step.
func (t *runner) startOf(s *step, state *thread.State) *spindlev1.StepStarted {
	started := &spindlev1.StepStarted{
		Step: s.number, SetupSha256: t.storedSetup, Profile: t.clock.Snapshot(), Compaction: s.compaction.GetReason(), CompactsRemotely: s.remotely,
	}
	if name := nameOf(s.model); !proto.Equal(name, state.Model) {
		started.Model = name
	}
	if metadata := t.describe(occasionIn(state, s)); metadata != state.Turn.MetadataBlob {
		started.Metadata = metadata
	}
	return started
}

func (t *runner) describe(occasion extension.Occasion) string {
	if t.Extensions.Describe == nil {
		return ""
	}
	return t.Extensions.Describe(t.info, occasion)
}

func occasionIn(state *thread.State, s *step) extension.Occasion {
	occasion := extension.OccasionIn(state)
	occasion.Compaction, occasion.Remotely, occasion.Tools = s.compaction.GetReason(), s.remotely, s.tools.specs()
	return occasion
}

func (t *runner) setupOf(s *step) *samplerv1.Setup {
	setup := &samplerv1.Setup{Model: s.model, Tools: s.tools.specs()}
	if proto.Equal(nameOf(s.model), nameOf(t.info.Model)) { // The effort was chosen for that one.
		setup.ReasoningEffort = t.info.Settings.GetReasoningEffort()
	}
	return setup
}

// storeSetup keeps a setup so that its step can be rendered again.
func (t *runner) storeSetup(setup *samplerv1.Setup) error {
	// Models and specs are shared and never change, so the same ones give the same bytes.
	if last := t.lastSetup; last != nil && last.GetModel() == setup.GetModel() && slices.Equal(last.GetTools(), setup.GetTools()) {
		return nil
	}
	t.lastSetup = setup
	return t.storeOnce(setup, &t.storedSetup)
}
