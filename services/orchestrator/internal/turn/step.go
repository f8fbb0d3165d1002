package turn

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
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
		need, granted, t.files = log.Turn.Need(), log.Granted(), log.Files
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
	renderings, err := t.render(ctx)
	if err != nil {
		return err
	}
	s := &step{tools: t.toolbox()}
	err = t.commitStep(ctx, s, func(log *thread.Log) {
		for i, fragment := range t.Extensions.Fragments {
			addFragment(log, fragment, renderings[i])
		}
		log.Deliver()
	})
	if err != nil {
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

func (t *runner) render(ctx context.Context) (_ []extension.Rendering, err error) {
	renderings := make([]extension.Rendering, len(t.Extensions.Fragments))
	for i, fragment := range t.Extensions.Fragments {
		if renderings[i], err = fragment.Render(ctx, t.info); err != nil {
			return nil, fmt.Errorf("render %s: %w", fragment.Kind, err)
		}
	}
	return renderings, nil
}

func addFragment(log *thread.Log, fragment extension.Fragment, rendering extension.Rendering) {
	log.WarnOnce(rendering.Warnings...)
	text, last := rendering.Text, log.Context[fragment.Kind]
	if text == "" && last != "" {
		text = fragment.Revocation
	}
	if text != last {
		log.AddContext(&spindlev1.ContextMessage{Kind: fragment.Kind, Role: fragment.Role, Text: text})
	}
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
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(s.request.Setup)
	if err != nil {
		return fmt.Errorf("encode the step's setup: %w", err)
	}
	sum := sha256.Sum256(encoded)
	s.request.SetupSHA256 = hex.EncodeToString(sum[:])
	if s.request.SetupSHA256 != t.storedSetup {
		t.storedSetup, err = t.Thread.Blobs.Put(ctx, encoded)
	}
	return err
}
