// Package runaway fails a turn that has taken too many steps, or worked for too long. Like any that fails, it keeps its diff.
package runaway

import (
	"cmp"
	"context"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// leastPause keeps a turn that waits, just short of its limit, from being looked at all the time.
const leastPause = 250 * time.Millisecond

// Register adds the hooks.
func Register(registry *extension.Registry) {
	registry.BeforeStep = append(registry.BeforeStep, beforeStep)
	registry.Background = append(registry.Background, watchClock)
}

func beforeStep(_ context.Context, turn *extension.Turn) (excess error) {
	most := turn.Settings.GetLimits().GetMaxSteps()
	err := turn.Journal.Read(func(log *thread.Log) {
		if _, excess = timeLeft(turn, log); most > 0 && log.Turn.Steps >= most {
			excess = fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_STEP_LIMIT,
				"the turn has reached its limit on steps (limits.max_steps = %d). Its work is kept: send another message to go on", most)
		}
	})
	return cmp.Or(err, excess)
}

// watchClock also ends a turn in the middle of a request or a command.
func watchClock(ctx context.Context, turn *extension.Turn) {
	for turn.Settings.GetLimits().GetMaxRunningSeconds() > 0 {
		var (
			left   time.Duration
			excess error
		)
		err := turn.Journal.Read(func(log *thread.Log) {
			if log.Turn.ID() == turn.ID {
				left, excess = timeLeft(turn, log)
			}
		})
		if err != nil {
			return
		} else if excess != nil {
			turn.Fail(excess)
			return
		}
		if chore.Sleep(ctx, max(left, leastPause)) != nil {
			return
		}
	}
}

func timeLeft(turn *extension.Turn, log *thread.Log) (time.Duration, error) {
	most := turn.TimeLimit()
	if left := turn.TimeLeft(log); left > 0 || most == 0 {
		return left, nil
	}
	return 0, fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_TIME_LIMIT,
		"the turn has reached its limit of %s of running time (limits.max_running_seconds). Its work is kept: send another message to go on", most)
}
