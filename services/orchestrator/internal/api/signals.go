package api

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *threadService) SendSignal(ctx context.Context, request *spindlev1.SendSignalRequest) (*spindlev1.SendSignalResponse, error) {
	signal := &spindlev1.Signal{Name: request.GetName(), Text: request.GetText(), Actor: auth.From(ctx).Actor}
	return once(ctx, s.receipts, request, func(ctx context.Context, receipt *thread.Receipt) (*spindlev1.SendSignalResponse, error) {
		if err := s.checkStorage(ctx, request); err != nil {
			return nil, err
		}
		return update(ctx, s.Sessions.Update, threadKey(ctx, request.GetThreadId()), receipt, func(log *thread.Log) (*spindlev1.SendSignalResponse, error) {
			woke, err := log.Signal(signal)
			return &spindlev1.SendSignalResponse{Woke: woke}, err
		})
	})
}
