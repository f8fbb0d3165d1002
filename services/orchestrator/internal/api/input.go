package api

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const maxInputTextBytes = 1 << 20

func (s *threadService) SubmitInput(ctx context.Context, request *spindlev1.SubmitInputRequest) (*spindlev1.Routing, error) {
	key := threadKey(ctx, request.GetThreadId())
	if err := checkInput(request.GetInput()); err != nil {
		return nil, err
	}
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.Routing, error) {
		loaded, err := s.Sessions.Thread(ctx, key)
		if err != nil {
			return nil, err
		}
		done, err := s.makeRoom(ctx, key, request, request.GetInput())
		if err != nil {
			return nil, err
		}
		defer done()
		if err := s.checkOverrides(ctx, key, request.GetInput().GetSettings()); err != nil {
			return nil, fault.Within("input", err)
		}
		submission := thread.Submission{Input: request.GetInput(), IfBusy: request.GetIfBusy(), ExpectedTurnID: strings.ToLower(request.GetExpectedTurnId())}
		if refusal, err := s.refuseEarly(ctx, key, submission, receipt); refusal != nil || err != nil {
			return refusal, err
		}
		if submission.Input, err = s.admit(ctx, loaded, request.GetInput()); err != nil {
			return nil, err
		}
		return update(ctx, s.Sessions.Update, key, receipt, func(log *thread.Log) (*spindlev1.Routing, error) { return log.Submit(submission) })
	})
}

func (s *threadService) checkOverrides(ctx context.Context, key thread.Key, overrides *spindlev1.Settings) error {
	if overrides == nil {
		return nil
	}
	return s.checkChange(ctx, key, overrides, func(layers *settings.Request) error {
		layers.Turn = overrides
		return nil
	})
}

// refuseEarly keeps the attachments of an input that would be refused out of the store and the sandbox.
func (s *threadService) refuseEarly(ctx context.Context, key thread.Key, submission thread.Submission, receipt *thread.Receipt) (*spindlev1.Routing, error) {
	if !slices.ContainsFunc(submission.Input.GetParts(), isAttachment) {
		return nil, nil
	}
	var routing *spindlev1.Routing
	err := s.Sessions.Update(ctx, key, func(log *thread.Log) (err error) {
		routing, err = log.Route(submission)
		return err
	})
	if err != nil || routing.GetRoute() != spindlev1.Route_ROUTE_REFUSED {
		return nil, err
	}
	return routing, s.Store.Remember(ctx, key.Tenant, receipt.Answered(routing))
}

func isAttachment(part *spindlev1.Part) bool { return part.GetImage() != nil || part.GetFile() != nil }

func (s *threadService) InterruptTurn(ctx context.Context, request *spindlev1.InterruptTurnRequest) (*spindlev1.InterruptTurnResponse, error) {
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.InterruptTurnResponse, error) {
		return update(ctx, s.Sessions.Update, threadKey(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*spindlev1.InterruptTurnResponse, error) {
			return &spindlev1.InterruptTurnResponse{TurnId: log.Stop(strings.ToLower(request.GetTurnId()), thread.ReasonInterrupted)}, nil
		})
	})
}

func (s *threadService) AnswerQuestion(ctx context.Context, request *spindlev1.AnswerQuestionRequest) (*emptypb.Empty, error) {
	answer := proto.CloneOf(request.GetAnswer())
	answer.Actor = auth.From(ctx).Actor
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*emptypb.Empty, error) {
		key := threadKey(ctx, request.GetThreadId())
		if err := s.storeParts(ctx, key, answer); err != nil {
			return nil, err
		}
		return update(ctx, s.Sessions.Update, key, receipt, func(log *thread.Log) (*emptypb.Empty, error) {
			return &emptypb.Empty{}, log.Answer(strings.ToLower(request.GetQuestionId()), answer)
		})
	})
}

// checkInput passes no input at all.
func checkInput(input *spindlev1.Input) error {
	size, blank := len(input.GetText()), strings.TrimSpace(input.GetText()) == ""
	for _, part := range input.GetParts() {
		size += len(part.GetText())
		blank = blank && !isAttachment(part) && part.GetSkill() == nil && strings.TrimSpace(part.GetText()) == ""
	}
	switch {
	case input.GetTask() != nil && (!blank || input.GetOutputSchema() != nil && input.GetReview() == nil):
		return fault.Invalid("input", "a task takes no text or parts, and only a review takes an output schema")
	case input != nil && blank && input.GetTask() == nil:
		return fault.Invalid("input", "it is empty: give text, an image, a file or a task")
	case size > maxInputTextBytes:
		return fault.Invalid("input", "its text is over %d MiB: attach it as a file", maxInputTextBytes>>20)
	}
	return nil
}

// admit returns an input in the form in which it is stored, with all its text among its parts.
func (s *threadService) admit(ctx context.Context, into extension.Thread, given *spindlev1.Input) (*spindlev1.Input, error) {
	if given == nil {
		return nil, nil
	}
	input := proto.CloneOf(given)
	for _, admit := range s.Extensions.Admitters {
		if err := admit(ctx, into, input); err != nil {
			return nil, fault.Within("input", err)
		}
	}
	if input.GetText() != "" {
		input.Parts = append([]*spindlev1.Part{{Kind: &spindlev1.Part_Text{Text: input.GetText()}}}, input.GetParts()...)
		input.Text = ""
	}
	return input, nil
}
