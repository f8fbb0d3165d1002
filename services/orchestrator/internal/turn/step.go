package turn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A step is one snapshot of what the model is shown and of what its calls run.
type step struct {
	number  int32
	tools   toolbox
	request model.Request
}

// needsStep reports whether the model has something new to see, which includes feedback on its answer.
func (t *runner) needsStep(ctx context.Context) (more bool, err error) {
	var answer extension.Answer
	err = t.Journal.Stage(func(log *thread.Log) {
		more, answer = log.Turn.NeedsStep(), extension.Answer{Text: log.Turn.Answer, Rejections: log.Turn.Rejections}
	})
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return false, err
	}
	if more {
		return true, nil
	}
	for _, review := range t.Extensions.Reviewers {
		feedback, err := review(ctx, t.info, answer)
		if err != nil {
			return false, err
		}
		if feedback != "" {
			return true, t.Journal.Stage(func(log *thread.Log) {
				log.AddContext(&spindlev1.ContextMessage{Kind: thread.FeedbackKind, Role: spindlev1.Role_ROLE_USER, Text: feedback})
			})
		}
	}
	return false, nil
}

// beginStep commits, at once, the last results, changed context, waiting input and the step itself.
func (t *runner) beginStep(ctx context.Context) (*step, error) {
	s := &step{tools: t.toolbox()}
	if err := t.prepareRequest(ctx, s); err != nil {
		return nil, err
	}
	fragments, err := t.renderFragments(ctx)
	if err != nil {
		return nil, err
	}
	err = t.Journal.Commit(func(log *thread.Log) {
		for _, fragment := range fragments {
			if fragment.GetText() != log.Context[fragment.GetKind()] {
				log.AddContext(fragment)
			}
		}
		log.Deliver()
		s.number = log.Turn.Steps + 1
		started := &spindlev1.StepStarted{Step: s.number, SetupSha256: s.request.SetupSHA256, Profile: t.clock.Snapshot()}
		log.Add(&spindlev1.Event{Kind: &spindlev1.Event_StepStarted{StepStarted: started}})
		s.request.Prompt = log.Prompt()
	})
	if err != nil {
		return nil, err
	}
	for _, notify := range t.Extensions.StepStarted {
		notify(t.info)
	}
	return s, nil
}

// prepareRequest fills in all but the prompt, and stores the setup so that the step can be rendered again.
func (t *runner) prepareRequest(ctx context.Context, s *step) (err error) {
	s.request.Setup = &samplerv1.Setup{Model: t.info.Model, ReasoningEffort: t.info.Settings.GetReasoningEffort(), Tools: s.tools.specs()}
	if schema := t.info.OutputSchema; schema != nil {
		if s.request.OutputSchema, err = json.Marshal(schema.AsMap()); err != nil {
			return fmt.Errorf("encode the output schema: %w", err)
		}
	}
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

func (t *runner) renderFragments(ctx context.Context) ([]*spindlev1.ContextMessage, error) {
	messages := make([]*spindlev1.ContextMessage, len(t.Extensions.Fragments))
	for i, fragment := range t.Extensions.Fragments {
		text, err := fragment.Render(ctx, t.info)
		if err != nil {
			return nil, fmt.Errorf("render %s: %w", fragment.Kind, err)
		}
		messages[i] = &spindlev1.ContextMessage{Kind: fragment.Kind, Role: fragment.Role, Text: text}
	}
	return messages, nil
}
