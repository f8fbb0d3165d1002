package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
)

// A stack owns running parts, each of which may depend on those below it.
type stack struct {
	lifetime context.Context
	end      context.CancelFunc
	stops    []func() error

	firstDeath sync.Once
	death      error
}

// newStack also returns a context that ends if a part dies.
func newStack(ctx context.Context) (context.Context, *stack) {
	watched, end := context.WithCancel(ctx)
	return watched, &stack{lifetime: context.WithoutCancel(ctx), end: end}
}

// push starts a part, which must run until its context ends.
func (s *stack) push(name string, run func(context.Context) error) {
	ctx, stop := context.WithCancel(s.lifetime)
	stopped := make(chan error, 1)
	go func() {
		err := run(ctx)
		if ctx.Err() == nil {
			s.firstDeath.Do(func() { s.death = fmt.Errorf("%s stopped: %w", name, cmp.Or(err, errors.New("it gave no reason"))) })
			s.end()
		}
		stopped <- err
	}()
	s.stops = append(s.stops, func() error {
		stop()
		if err := <-stopped; err != nil && !errors.Is(err, context.Canceled) {
			return fmt.Errorf("stop %s: %w", name, err)
		}
		return nil
	})
}

func (s *stack) pushService(service Service, listener net.Listener, settings Settings) {
	s.push("the "+service.Name+" service", func(ctx context.Context) error { return service.Run(ctx, listener, settings) })
}

// unwind stops the parts one by one from the top, and returns the error that
// explains most: a part's death, or else the outcome of the work, or else trouble in stopping.
func (s *stack) unwind(outcome error) error {
	defer s.end()
	var trouble error
	for _, stop := range slices.Backward(s.stops) {
		trouble = cmp.Or(trouble, stop())
	}
	return cmp.Or(s.death, outcome, trouble)
}
