// Package gitstatus shares runs of `git status` between callers, and remembers their answers.
package gitstatus

import (
	"context"
	"sync"
)

// maxAnswers bounds the answers that are remembered.
const maxAnswers = 4096

// A Key names a working tree in one state. Tenants share nothing.
type Key struct{ Tenant, Tree string }

// A Query runs git until ctx ends.
type Query func(ctx context.Context) (hasChanges bool, err error)

// A Cache is ready for use as its zero value.
type Cache struct {
	mu      sync.Mutex
	answers map[Key]bool
	runs    map[Key]*run
}

type run struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	answer  *bool
}

// HasChanges returns nil if there is no answer before ctx ends. A run ends when the last of its
// callers has gone. Its answer is remembered if lasting says that the key will stay true to the tree.
func (c *Cache) HasChanges(ctx context.Context, owner *sync.WaitGroup, key Key, lasting bool, query Query) *bool {
	c.mu.Lock()
	if answer, known := c.answers[key]; known {
		c.mu.Unlock()
		return &answer
	}
	r := c.runs[key]
	if r == nil {
		r = c.start(context.WithoutCancel(ctx), owner, key, lasting, query)
	}
	r.waiters++
	c.mu.Unlock()
	defer c.leave(key, r)
	select {
	case <-r.done:
		return r.answer
	case <-ctx.Done():
		return nil
	}
}

// start needs mu.
func (c *Cache) start(ctx context.Context, owner *sync.WaitGroup, key Key, lasting bool, query Query) *run {
	if c.runs == nil {
		c.runs, c.answers = map[Key]*run{}, map[Key]bool{}
	}
	r := &run{done: make(chan struct{})}
	ctx, r.cancel = context.WithCancel(ctx)
	c.runs[key] = r
	owner.Go(func() {
		defer close(r.done)
		answer, err := query(ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.retire(key, r)
		if err != nil {
			return
		}
		if r.answer = &answer; lasting {
			c.remember(key, answer)
		}
	})
	return r
}

// remember needs mu.
func (c *Cache) remember(key Key, answer bool) {
	if len(c.answers) == maxAnswers {
		clear(c.answers) // Most are of trees that have changed since.
	}
	c.answers[key] = answer
}

func (c *Cache) leave(key Key, r *run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.waiters--; r.waiters == 0 {
		c.retire(key, r)
	}
}

// retire needs mu.
func (c *Cache) retire(key Key, r *run) {
	r.cancel()
	if c.runs[key] == r {
		delete(c.runs, key)
	}
}
