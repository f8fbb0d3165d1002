package batch

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/client"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const longestPause = time.Minute

// A Batch runs tasks, and keeps their results in its folder.
type Batch struct {
	API    *client.Client
	Folder *Folder
	// Parallel is how many tasks run at once.
	Parallel int
	// Retries is how many more tries a task gets after failures that are not its own. The first comes after
	// Pause, and each later one after twice as long.
	Retries int
	Pause   time.Duration
	// Ended sees each new result once it is kept, one at a time. An error stops the batch.
	Ended func(Result) error
}

// Run runs the tasks that have no final result yet. If ctx ends or the server is lost, their turns go on there, for the next run to find.
func (b *Batch) Run(ctx context.Context, tasks []Task) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(b.Parallel)
	var results sync.Mutex
	for _, task := range tasks {
		results.Lock()
		result := b.Folder.Result(task)
		results.Unlock()
		if result.Final() || running.Err() != nil {
			continue
		}
		group.Go(func() error {
			if err := b.settle(running, task, &result); err != nil {
				return err
			}
			results.Lock()
			defer results.Unlock()
			if err := b.Folder.Add(result); err != nil {
				return err
			}
			return b.Ended(result)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// settle tries a task until it has an outcome of its own, or no retry is left. An error stops the batch.
func (b *Batch) settle(ctx context.Context, task Task, result *Result) error {
	for retries, pause := b.Retries, b.Pause; ; retries, pause = retries-1, min(2*pause, longestPause) {
		transient, err := b.attempt(ctx, task, result)
		if _, fromServer := status.FromError(err); err != nil && fromServer {
			transient, err = b.refused(ctx, result, status.Convert(err))
		}
		if err != nil || !transient || retries == 0 {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// attempt runs a task's next thread, or finds it. After an error the result is as it was, so the same thread is next.
func (b *Batch) attempt(ctx context.Context, task Task, result *Result) (transient bool, _ error) {
	request := proto.CloneOf(task.Request)
	request.Key = fmt.Sprintf("batch/%s/%s/%s/%d", b.Folder.id, task.ID, task.Digest, result.Attempts+1)
	turn, err := b.API.Run(ctx, request, nil)
	if turn == nil {
		return false, err
	}
	usage, err := b.API.Usage.GetThreadUsage(ctx, &spindlev1.GetThreadUsageRequest{ThreadId: turn.GetThreadId()}) // It has the sub-agents' too.
	if err != nil {
		return false, err
	}
	var diff *spindlev1.Diff
	if len(turn.GetDiffs()) > 0 {
		diff = turn.GetDiffs()[0]
	}
	patch, err := b.API.Patch(ctx, turn.GetThreadId(), diff)
	if err != nil {
		return false, err
	}
	transient = result.note(turn, usage.GetSpent())
	result.Warning = diff.GetWarning()
	result.Patch, err = b.Folder.WritePatch(task.ID, patch)
	return transient, err
}

// refused makes a failed call the task's error, unless the server would fail every other too.
func (b *Batch) refused(ctx context.Context, result *Result, refusal *status.Status) (transient bool, _ error) {
	if _, err := b.API.Identity.GetIdentity(ctx, &spindlev1.GetIdentityRequest{}); err != nil {
		return false, cmp.Or(ctx.Err(), fmt.Errorf("lost the server: %s", status.Convert(err).Message()))
	}
	result.Outcome, result.Code, result.Message = Error, "", inTasksTerms(refusal.Message())
	switch refusal.Code() {
	case codes.Unavailable, codes.Internal, codes.Unknown, codes.DeadlineExceeded, codes.Aborted, codes.ResourceExhausted:
		return true, nil
	}
	return false, nil
}
