package gitstatus

import (
	"context"
	"sync"
)

// maxAnswers bounds the answers that are remembered.
const maxAnswers = 4096

// A treeKey names a working tree in one state. Tenants share nothing.
type treeKey struct{ Tenant, Tree string }

// A statusQuery runs git until ctx ends.
type statusQuery func(ctx context.Context) (hasChanges bool, err error)

// A Cache is ready for use as its zero value.
type Cache struct {
	mu      sync.Mutex
	answers map[treeKey]bool
	runs    map[treeKey]*run
}

type run struct {
	waiters int
	cancel  context.CancelFunc
	done    chan struct{}
	answer  *bool
}

// hasChanges returns nil if there is no answer before ctx ends. A run ends when the last of its
// callers has gone. Its answer is remembered if lasting says that the key will stay true to the tree.
func (c *Cache) hasChanges(ctx context.Context, owner *sync.WaitGroup, key treeKey, lasting bool, query statusQuery) *bool {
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
func (c *Cache) start(ctx context.Context, owner *sync.WaitGroup, key treeKey, lasting bool, query statusQuery) *run {
	if c.runs == nil {
		c.runs, c.answers = map[treeKey]*run{}, map[treeKey]bool{}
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
func (c *Cache) remember(key treeKey, answer bool) {
	if len(c.answers) == maxAnswers {
		clear(c.answers) // Most are of trees that have changed since.
	}
	c.answers[key] = answer
}

func (c *Cache) leave(key treeKey, r *run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.waiters--; r.waiters == 0 {
		c.retire(key, r)
	}
}

// retire needs mu.
func (c *Cache) retire(key treeKey, r *run) {
	r.cancel()
	if c.runs[key] == r {
		delete(c.runs, key)
	}
}
