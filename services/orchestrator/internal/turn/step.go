package turn

import (
	"context"
	"encoding/json"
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
	number   int32
	compacts bool
	tools    toolbox
	request  model.Request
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
	for _, review := range t.Extensions.Reviewers {
		feedback, err := review(ctx, t.info, answer)
		if err != nil {
			return need, err
		}
		if feedback != "" {
			return thread.NeedsStep, t.Journal.Stage(func(log *thread.Log) {
				log.AddContext(&spindlev1.ContextMessage{Kind: thread.FeedbackKind, Role: spindlev1.Role_ROLE_USER, Text: feedback})
			})
		}
	}
	return need, nil
}

// step samples once. Its first commit holds the last results, changed context, waiting input and the step itself.
func (t *runner) step(ctx context.Context) error {
	if err := t.runHooks(ctx, t.Extensions.BeforeStep); err != nil {
		return err
	}
	news, err := t.gather(ctx)
	if err != nil {
		return err
	}
	s := &step{tools: t.toolbox()}
	if err := t.commitStep(ctx, s, news.addTo); err != nil {
		return err
	}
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

// commitStep logs a step after whatever `before` adds, and completes its request.
func (t *runner) commitStep(ctx context.Context, s *step, before func(*thread.Log)) error {
	if err := t.prepareRequest(ctx, s); err != nil {
		return err
	}
	// Here it overlaps the commit, and does not compete with what the first request waits for.
	t.backgroundStarted.Do(func() {
		for _, work := range t.Extensions.Background {
			info := t.info
			t.background.Go(func() { work(ctx, info) })
		}
	})
	notes := &extension.Request{Compaction: s.compacts}
	err := t.Journal.Commit(func(log *thread.Log) {
		before(log)
		s.number = log.Turn.Steps + 1
		started := &spindlev1.StepStarted{Step: s.number, SetupSha256: s.request.SetupSHA256, Profile: t.clock.Snapshot()}
		if name := (&spindlev1.ModelName{Provider: t.info.Model.GetProvider(), Model: t.info.Model.GetName()}); !proto.Equal(name, log.Model) {
			started.Model = name
		}
		if s.compacts {
			started.Compaction = spindlev1.CompactionReason_COMPACTION_REASON_USER_REQUESTED
		}
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepStarted{StepStarted: started}})
		s.request.Prompt, s.request.CacheKey = log.Prompt(), log.RootID
		notes.Window, notes.Extras = log.Window, log.Turn.Metadata
	})
	if err != nil {
		return err
	}
	for _, annotate := range t.Extensions.StepStarted {
		annotate(t.info, notes)
	}
	s.request.Metadata, s.request.Headers = notes.Metadata, notes.Headers
	return nil
}

// prepareRequest fills in what does not depend on the log, and stores the setup so that the step can be rendered again.
func (t *runner) prepareRequest(ctx context.Context, s *step) (err error) {
	s.request.Setup = &samplerv1.Setup{Model: t.info.Model, ReasoningEffort: t.info.Settings.GetReasoningEffort(), Tools: s.tools.specs()}
	if schema := t.info.OutputSchema; schema != nil {
		if s.request.OutputSchema, err = json.Marshal(schema.AsMap()); err != nil {
			return fmt.Errorf("encode the output schema: %w", err)
		}
	}
	// Specs are shared and never change, so the same ones give the same bytes.
	if last := t.lastSetup; last != nil && slices.Equal(last.GetTools(), s.request.Setup.GetTools()) {
		s.request.SetupSHA256 = t.storedSetup
		return nil
	}
	t.lastSetup = s.request.Setup
	err = t.storeOnce(ctx, s.request.Setup, &t.storedSetup)
	s.request.SetupSHA256 = t.storedSetup
	return err
}
