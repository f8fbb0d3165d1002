// Package checks holds a model's final answer to the commands that its settings declare, such as the project's tests.
//
// Each run is in the log before it starts and before it is acted on. So an owner that
// comes to the same answer again gets the same results, or waits for the same process.
package checks

import (
	"context"
	"slices"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	defaultRetries = 3
	// maxCutOffs ends a turn whose checks take one executor after another with them.
	maxCutOffs = 3

	passed   = spindlev1.CheckStatus_CHECK_STATUS_PASSED
	failed   = spindlev1.CheckStatus_CHECK_STATUS_FAILED
	timedOut = spindlev1.CheckStatus_CHECK_STATUS_TIMED_OUT
	cutOff   = spindlev1.CheckStatus_CHECK_STATUS_CUT_OFF
)

// Register adds the hooks. It must come after every other reviewer, so that
// the answer that is checked is the last, and before whatever takes a turn's diff.
func Register(registry *extension.Registry) {
	registry.BeforeTurn = append(registry.BeforeTurn, requireEnvironment)
	registry.BeforeStep = append(registry.BeforeStep, beforeStep)
	registry.Fragments = append(registry.Fragments, announcement)
	registry.Reviewers = append(registry.Reviewers, review)
	registry.TurnEnding = append(registry.TurnEnding, addEvidence)
}

// checksOf returns a turn's checks of one kind. A plan changes nothing, and a sub-agent's work is checked with its root's.
func checksOf(turn *extension.Turn, hidden bool) []*spindlev1.Check {
	if turn.SubAgent != nil || settings.Planning(turn.Settings) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(turn.Settings.GetChecks()), func(check *spindlev1.Check) bool { return check.GetHidden() != hidden })
}

func hasChecks(turn *extension.Turn) bool {
	return len(checksOf(turn, false))+len(checksOf(turn, true)) > 0
}

func requireEnvironment(_ context.Context, turn *extension.Turn) error {
	if len(turn.Environments) == 0 && hasChecks(turn) {
		return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION, "the settings have checks, and the thread has no environment to run them in: give it one")
	}
	return nil
}

func review(ctx context.Context, turn *extension.Turn, _ extension.Answer) (feedback string, _ error) {
	if !hasChecks(turn) {
		return "", nil
	}
	var (
		r    round
		kind spindlev1.TurnKind
	)
	err := turn.Journal.Read(func(log *thread.Log) { r, kind = roundOf(turn, log.Turn), log.Turn.Record.GetKind() })
	if err != nil || kind != spindlev1.TurnKind_TURN_KIND_MESSAGE {
		return "", err
	}
	for _, hidden := range []bool{false, true} {
		if failures, err := r.runAll(ctx, checksOf(turn, hidden)); err != nil {
			return "", err
		} else if len(failures) > 0 {
			return r.judge(failures)
		}
	}
	return "", nil
}

// judge sends the model back to work, or fails the turn.
func (r *round) judge(failures []result) (feedback string, _ error) {
	retries := int32(defaultRetries)
	if given := r.turn.Settings.CheckRetries; given != nil {
		retries = *given
	}
	switch last := failures[len(failures)-1]; {
	case last.run.GetStatus() == cutOff:
		return r.afterCutOff(last.run)
	case last.run.GetHidden() || r.attempt > retries:
		return "", fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CHECK_FAILED, "%s", summarize(failures, r.attempt))
	}
	return handBack(failures, retries-r.attempt+1), nil
}

// afterCutOff asks for the answer again. The step that gives it is told what the workspace has lost.
func (r *round) afterCutOff(run *spindlev1.CheckRun) (feedback string, _ error) {
	var count int32
	if err := r.turn.Journal.Read(func(log *thread.Log) { count = log.Turn.Checks.CutOff }); err != nil {
		return "", err
	} else if count >= maxCutOffs {
		return "", fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE, "the turn's checks were cut off %d times: %s", count, run.GetOutput())
	}
	return lostMachine, nil
}

// beforeStep finds a run open only if a new owner has had an input to pass on first.
func beforeStep(ctx context.Context, turn *extension.Turn) error {
	if !hasChecks(turn) {
		return nil
	}
	return abandon(ctx, turn, "the turn was given more to do")
}

// abandon ends the run that is open, if one is.
func abandon(ctx context.Context, turn *extension.Turn, why string) error {
	var open []string
	err := turn.Journal.Stage(func(log *thread.Log) {
		for _, run := range log.Turn.Checks.Runs {
			if run.GetEndTime() == nil {
				open = append(open, run.GetId())
				end(log, cutShort(run, why))
			}
		}
	})
	if err != nil || len(open) == 0 {
		return err
	}
	return turn.Executor.Cancel(ctx, open)
}

func addEvidence(ctx context.Context, turn *extension.Turn, ending *extension.Ending) {
	if !hasChecks(turn) {
		return
	}
	if err := abandon(ctx, turn, "its turn ended first"); err != nil {
		ending.Warnings = append(ending.Warnings, "a check may still be running: "+err.Error())
	}
	_ = turn.Journal.Read(func(log *thread.Log) { // After an error, no commit follows.
		ending.Record.Checks = log.Turn.Checks.Runs
		if ending.Record.GetError().GetCode() == spindlev1.ErrorCode_ERROR_CODE_CHECK_FAILED {
			ending.Record.Answer = log.Turn.Answer
		}
	})
}
