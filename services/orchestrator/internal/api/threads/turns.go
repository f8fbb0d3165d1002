package threads

import (
	"context"
	"time"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/paging"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/explain"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timeline"
)

func (s *server) GetTurn(ctx context.Context, request *spindlev1.GetTurnRequest) (*spindlev1.Turn, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	// Following before reading means that an end between the two is not missed.
	reader, err := s.Feeds.Follow(ctx, key, feed.FromNow)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	stored, err := s.Store.Turn(ctx, key, uuid.MustParse(request.GetTurnId()))
	if err != nil {
		return nil, err
	}
	turn := stored.Turn
	waiting, cancel := context.WithTimeout(ctx, request.GetWait().AsDuration())
	defer cancel()
	for turn.GetEndTime() == nil && waiting.Err() == nil {
		events, err := reader.Next(waiting)
		if err != nil && waiting.Err() == nil {
			return nil, err
		}
		for _, event := range events {
			if newer := thread.TurnOf(event); newer.GetId() == turn.GetId() {
				turn = newer
			}
		}
	}
	if turn.GetEndTime() == nil && ctx.Err() != nil { // The wait was cut short, as by a shutdown.
		return nil, ctx.Err()
	}
	return turn, nil
}

func (s *server) ListTurns(ctx context.Context, request *spindlev1.ListTurnsRequest) (*spindlev1.ListTurnsResponse, error) {
	page, err := paging.InLog(request, request.GetNewestFirst())
	if err != nil {
		return nil, err
	}
	key, err := s.existing(ctx, request.GetThreadId())
	if err != nil {
		return nil, err
	}
	turns, next, err := s.Store.Turns(ctx, key, page)
	return &spindlev1.ListTurnsResponse{Turns: turns, NextPageToken: paging.LogToken(next)}, err
}

func (s *server) ListItems(ctx context.Context, request *spindlev1.ListItemsRequest) (*spindlev1.ListItemsResponse, error) {
	page, err := paging.InLog(request, request.GetNewestFirst())
	if err != nil {
		return nil, err
	}
	key, err := s.existing(ctx, request.GetThreadId())
	if err != nil {
		return nil, err
	}
	turnID, absent := uuid.Parse(request.GetTurnId())
	items, next, err := s.Store.Items(ctx, key, uuid.NullUUID{UUID: turnID, Valid: absent == nil}, page)
	return &spindlev1.ListItemsResponse{Items: items, NextPageToken: paging.LogToken(next)}, err
}

func (s *server) GetTimeline(ctx context.Context, request *spindlev1.GetTimelineRequest) (*spindlev1.Timeline, error) {
	key := caller.Thread(ctx, request.GetThreadId())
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

func (s *server) ExplainStep(ctx context.Context, request *spindlev1.ExplainStepRequest) (*spindlev1.Explanation, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	current, err := s.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	explanation, err := explain.Thread{Store: s.Store, Sampler: s.Sampler, Key: key, LastSeq: current.GetLastSeq()}.Explain(ctx, request)
	if err == nil && !auth.From(ctx).IsOperator() {
		explanation.Url, explanation.HttpHeaders = "", nil
	}
	return explanation, err
}
