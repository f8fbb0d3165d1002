package api

import (
	"context"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/timeline"
)

func (s *threadService) GetTimeline(ctx context.Context, request *spindlev1.GetTimelineRequest) (*spindlev1.Timeline, error) {
	key := threadKey(ctx, request.GetThreadId())
	summary, err := s.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	turn, err := s.Store.Turn(ctx, key, uuid.MustParse(request.GetTurnId()))
	if err != nil {
		return nil, err
	}
	through := turn.LastSeq
	if turn.GetStatus() == spindlev1.TurnStatus_TURN_STATUS_RUNNING {
		through = max(through, summary.GetLastSeq())
	}
	recorder := timeline.NewRecorder(turn.Turn)
	err = s.Store.Scan(ctx, key, turn.FirstSeq-1, through, recorder.Apply)
	return recorder.Timeline(time.Now()), err
}
