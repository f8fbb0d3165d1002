package gitstatus

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
)

func TestCallersShareARunThatEndsWithTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache Cache
		var owner sync.WaitGroup
		defer owner.Wait()
		started := make(chan context.Context, 3)
		ask := func() context.CancelFunc {
			ctx, leave := context.WithCancel(t.Context())
			owner.Go(func() {
				answer := cache.hasChanges(ctx, &owner, treeKey{}, true, func(ctx context.Context) (bool, error) {
					started <- ctx
					<-ctx.Done()
					return false, ctx.Err()
				})
				if answer != nil {
					t.Error("a caller that left got an answer")
				}
			})
			synctest.Wait()
			return func() { leave(); synctest.Wait() }
		}
		first, second := ask(), ask()
		run := <-started
		if first(); len(started) != 0 || run.Err() != nil {
			t.Error("the second caller did not keep the first one's run")
		}
		if second(); run.Err() == nil {
			t.Error("the run outlived its callers")
		}
		if ask()(); len(started) != 1 {
			t.Error("no new run was started")
		}
	})
}

func TestOnlyLastingAnswersAreRemembered(t *testing.T) {
	var cache Cache
	var owner sync.WaitGroup
	defer owner.Wait()
	for i, c := range []struct {
		tenant        string
		err           error
		lasting, runs bool
	}{
		{"a", errors.New("failed"), true, true}, {"a", nil, false, true}, {"a", nil, true, true}, {"a", nil, true, false}, {"b", nil, true, true},
	} {
		ran := false
		answer := cache.hasChanges(t.Context(), &owner, treeKey{c.tenant, "tree"}, c.lasting, func(context.Context) (bool, error) {
			ran = true
			return true, c.err
		})
		if ran != c.runs || (answer != nil && *answer) != (c.err == nil) {
			t.Errorf("step %d ran: %t, and gave %v", i, ran, answer)
		}
	}
}
