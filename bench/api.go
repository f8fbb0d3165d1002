package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spindle/spindle/client"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An api drives threads through Spindle's public gRPC API, one at a time.
type api struct {
	client *client.Client
	// seen has the last sequence number of each thread.
	seen map[string]int64
}

func dialAPI(_ context.Context, s *server) (driver, error) {
	c, err := client.New(s.address, s.key)
	return &api{client: c, seen: map[string]int64{}}, err
}

func (a *api) close() { a.client.Close() }

func (a *api) startThread(ctx context.Context, th *thread) (string, error) {
	spec := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: th.dir}}}
	created, err := a.client.Threads.CreateThread(ctx, &spindlev1.CreateThreadRequest{
		Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}},
	})
	return created.GetThread().GetId(), err
}

func (a *api) runTurn(ctx context.Context, threadID, prompt string) (outcome, error) {
	if _, err := a.client.Threads.SubmitInput(ctx, &spindlev1.SubmitInputRequest{ThreadId: threadID, Input: &spindlev1.Input{Text: prompt}}); err != nil {
		return outcome{}, err
	}
	for event, err := range a.client.Follow(ctx, threadID, a.seen[threadID]) {
		if err != nil {
			return outcome{}, err
		}
		if turn := event.GetTurnEnded(); turn != nil {
			a.seen[threadID] = event.GetSeq()
			if turn.GetStatus() != spindlev1.TurnStatus_TURN_STATUS_COMPLETED {
				return outcome{}, fmt.Errorf("the turn is %v: %v", turn.GetStatus(), turn.GetError())
			}
			return outcome{answer: turn.GetAnswer()}, nil
		}
	}
	return outcome{}, errors.New("the events ended before the turn")
}
