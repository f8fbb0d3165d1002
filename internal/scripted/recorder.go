package scripted

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// A Recorder keeps requests in the order of their arrival. The zero value is ready.
type Recorder struct {
	mu       sync.Mutex
	requests []*Request
	// grown, if anyone waits, is closed by the next request.
	grown chan struct{}
}

func (r *Recorder) add(request *Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = append(r.requests, request)
	if r.grown != nil {
		close(r.grown)
		r.grown = nil
	}
}

// Requests returns those so far.
func (r *Recorder) Requests() []*Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// Wait returns the request at an index, counted from 0, once it has arrived.
func (r *Recorder) Wait(ctx context.Context, index int) (*Request, error) {
	for {
		r.mu.Lock()
		if r.grown == nil {
			r.grown = make(chan struct{})
		}
		requests, grown := r.requests, r.grown
		r.mu.Unlock()
		if index < len(requests) {
			return requests[index], nil
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for request %d, with %d received: %w", index, len(requests), ctx.Err())
		}
	}
}
