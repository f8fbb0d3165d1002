package threads

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/attachments"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *server) AnswerQuestion(ctx context.Context, request *spindlev1.AnswerQuestionRequest) (*emptypb.Empty, error) {
	answer := proto.CloneOf(request.GetAnswer())
	answer.Actor = auth.From(ctx).Actor
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*emptypb.Empty, error) {
		key := caller.Thread(ctx, request.GetThreadId())
		if err := s.storeParts(ctx, key, answer); err != nil {
			return nil, err
		}
		return once.Commit(ctx, s.Sessions.Update, key, receipt, func(log *thread.Log) (*emptypb.Empty, error) {
			return &emptypb.Empty{}, log.Answer(strings.ToLower(request.GetQuestionId()), answer)
		})
	})
}

// storeParts puts the result of a client's tool in the form in which the log has it.
func (s *server) storeParts(ctx context.Context, key thread.Key, answer *spindlev1.Answer) error {
	size := 0
	for i, part := range answer.GetParts() {
		if size += len(part.GetText()); part.GetFile() != nil || part.GetSkill() != nil {
			return fault.Invalid(fmt.Sprintf("answer.parts[%d]", i), "a tool's result has only text and images")
		} else if size > maxInputTextBytes {
			return fault.Invalid("answer.parts", "their text is over %d MiB", maxInputTextBytes>>20)
		}
	}
	if len(answer.GetParts()) == 0 {
		return nil
	}
	if _, err := s.existing(ctx, key.ID.String()); err != nil {
		return err
	}
	return fault.Within("answer", attachments.Store(ctx, extension.Thread{Key: key, Blobs: s.Store.Blobs(key)}, answer.GetParts()))
}

func (s *server) SendSignal(ctx context.Context, request *spindlev1.SendSignalRequest) (*spindlev1.SendSignalResponse, error) {
	signal := &spindlev1.Signal{Name: request.GetName(), Text: request.GetText(), Actor: auth.From(ctx).Actor}
	return once.Do(ctx, s.Receipts, request, func(receipt *thread.Receipt) (*spindlev1.SendSignalResponse, error) {
		if err := caller.CheckStorage(ctx, s.Admission, request); err != nil {
			return nil, err
		}
		return once.Commit(ctx, s.Sessions.Update, caller.Thread(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*spindlev1.SendSignalResponse, error) {
			woke, err := log.Signal(signal)
			return &spindlev1.SendSignalResponse{Woke: woke}, err
		})
	})
}
