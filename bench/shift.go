package main

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"
)

// A shift is the turns that some lanes played, one after another, for a time.
type shift struct {
	turns []played
	took  time.Duration
	// refused counts the inputs that were refused with a time to try again.
	refused int
}

// note returns any error but such a refusal, and for that the time to wait.
func (s *shift) note(turn played, err error) (wait time.Duration, _ error) {
	if err == nil {
		s.turns = append(s.turns, turn)
		return 0, nil
	}
	for _, detail := range status.Convert(err).Details() {
		if retry, ok := detail.(*errdetails.RetryInfo); ok {
			s.refused++
			return retry.GetRetryDelay().AsDuration(), nil
		}
	}
	return 0, err
}

func (s *shift) turnsPerSecond() float64 { return float64(len(s.turns)) / s.took.Seconds() }

func (s *shift) times(of func(played) time.Duration) []time.Duration {
	times := make([]time.Duration, len(s.turns))
	for i, turn := range s.turns {
		times[i] = of(turn)
	}
	return times
}

// keepBusy plays a task on every lane until a ramp and then a window have passed, and at least once. The lanes start evenly over the ramp.
// A refusal does not end it, but is a finding that misses its target.
func (p *probing) keepBusy(ctx context.Context, lanes []*lane, t *task, ramp, window time.Duration) (s shift, _ error) {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	for i, l := range lanes {
		group.Go(func() error {
			for wait := ramp * time.Duration(i) / time.Duration(len(lanes)); pause(ctx, wait) == nil; {
				turn, err := p.play(ctx, l, t)
				mu.Lock()
				wait, err = s.note(turn, err)
				mu.Unlock()
				if err != nil || time.Since(began) >= ramp+window {
					return err
				}
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	if s.took = time.Since(began); s.refused > 0 {
		p.find("Inputs refused", float64(s.refused), count, atMost(0))
	}
	return s, err
}
