package threads

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const maxInputTextBytes = 1 << 20

func (s *server) SubmitInput(ctx context.Context, request *spindlev1.SubmitInputRequest) (*spindlev1.Routing, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	if err := checkInput(request.GetInput()); err != nil {
		return nil, err
	}
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.Routing, error) {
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
		return once.Commit(ctx, s.Sessions.Update, key, receipt, func(log *thread.Log) (*spindlev1.Routing, error) { return log.Submit(submission) })
	})
}

// makeRoom holds a request, whose input may be nil, to its tenant's storage, pause and queue. Call done once the input is in the log.
func (s *server) makeRoom(ctx context.Context, key thread.Key, request proto.Message, input *spindlev1.Input) (done func(), _ error) {
	if err := caller.CheckStorage(ctx, s.Admission, request); err != nil || input == nil {
		return func() {}, err
	}
	if err := admission.RefuseIfPaused(s.Tenants.Known(key.Tenant)); err != nil {
		return func() {}, err
	}
	return s.Admission.AdmitInput(ctx, key, caller.Quotas(ctx))
}

func (s *server) checkOverrides(ctx context.Context, key thread.Key, overrides *spindlev1.Settings) error {
	if overrides == nil {
		return nil
	}
	return s.checkChange(ctx, key, overrides, func(layers *settings.Request) error {
		layers.Turn = overrides
		return nil
	})
}

// refuseEarly keeps the attachments of an input that would be refused out of the store and the sandbox.
func (s *server) refuseEarly(ctx context.Context, key thread.Key, submission thread.Submission, receipt *thread.Receipt) (*spindlev1.Routing, error) {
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

func (s *server) InterruptTurn(ctx context.Context, request *spindlev1.InterruptTurnRequest) (*spindlev1.InterruptTurnResponse, error) {
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.InterruptTurnResponse, error) {
		return once.Commit(ctx, s.Sessions.Update, caller.Thread(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*spindlev1.InterruptTurnResponse, error) {
			return &spindlev1.InterruptTurnResponse{TurnId: log.Stop(strings.ToLower(request.GetTurnId()), thread.ReasonInterrupted)}, nil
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
func (s *server) admit(ctx context.Context, into extension.Thread, given *spindlev1.Input) (*spindlev1.Input, error) {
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
		input.Parts = append([]*spindlev1.Part{extension.TextPart(input.GetText())}, input.GetParts()...)
		input.Text = ""
	}
	return input, nil
}
