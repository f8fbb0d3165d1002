package api

import (
	"context"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *threadService) GetTurn(ctx context.Context, request *spindlev1.GetTurnRequest) (*spindlev1.Turn, error) {
	key := threadKey(ctx, request.GetThreadId())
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

func (s *threadService) ListTurns(ctx context.Context, request *spindlev1.ListTurnsRequest) (*spindlev1.ListTurnsResponse, error) {
	page, err := logPage(request, request.GetNewestFirst())
	if err != nil {
		return nil, err
	}
	key, err := s.existing(ctx, request.GetThreadId())
	if err != nil {
		return nil, err
	}
	turns, next, err := s.Store.Turns(ctx, key, page)
	return &spindlev1.ListTurnsResponse{Turns: turns, NextPageToken: logToken(next)}, err
}

func (s *threadService) ListItems(ctx context.Context, request *spindlev1.ListItemsRequest) (*spindlev1.ListItemsResponse, error) {
	page, err := logPage(request, request.GetNewestFirst())
	if err != nil {
		return nil, err
	}
	key, err := s.existing(ctx, request.GetThreadId())
	if err != nil {
		return nil, err
	}
	items, next, err := s.Store.Items(ctx, key, optionalID(request.GetTurnId()), page)
	return &spindlev1.ListItemsResponse{Items: items, NextPageToken: logToken(next)}, err
}
