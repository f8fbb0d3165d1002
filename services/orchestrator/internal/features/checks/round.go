package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/shell"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	defaultTimeoutSeconds = 600
	maxOutputBytes        = 16 << 10
	maxNameBytes          = 80
)

// A round is the checking of one answer.
type round struct {
	turn          *extension.Turn
	step, attempt int32
	// begun counts its runs so far.
	begun int
}

// A result is a check with its run's end.
type result struct {
	check *spindlev1.Check
	run   *spindlev1.CheckRun
}

// roundOf returns the round of a turn's newest answer, which an earlier owner may have begun.
func roundOf(turn *extension.Turn, state *thread.Turn) round {
	r, runs := round{turn: turn, step: state.Steps, attempt: 1}, state.Checks.Runs
	if len(runs) == 0 {
		return r
	}
	last := runs[len(runs)-1]
	unmet := slices.ContainsFunc(runs, func(run *spindlev1.CheckRun) bool { return run.GetStatus() != passed })
	if r.attempt = last.GetAttempt(); last.GetStep() != r.step && unmet && last.GetStatus() != cutOff {
		r.attempt++
	}
	return r
}

// runAll runs checks in order, and returns those that did not pass. One that is cut off is the last.
func (r *round) runAll(ctx context.Context, checks []*spindlev1.Check) (failures []result, _ error) {
	for _, check := range checks {
		run, err := r.once(ctx, check)
		if err != nil {
			return nil, err
		}
		if run.GetStatus() != passed {
			failures = append(failures, result{check, run})
		}
		if run.GetStatus() == cutOff {
			break
		}
	}
	return failures, nil
}

// once returns a run's end: from the log, from an executor that has it under way, or by running it.
func (r *round) once(ctx context.Context, check *spindlev1.Check) (*spindlev1.CheckRun, error) {
	r.begun++
	id, journal := uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "%s/check/%d/%d", r.turn.ID, r.step, r.begun)).String(), r.turn.Journal
	var (
		run    *spindlev1.CheckRun
		effect *sandbox.Effect
	)
	err := journal.Stage(func(log *thread.Log) {
		if run = log.Turn.Checks.Run(id); run == nil {
			run = &spindlev1.CheckRun{Id: id, Name: nameOf(check), Hidden: check.GetHidden(), Attempt: r.attempt, Step: r.step, StartTime: timestamppb.Now()}
			log.Add(&spindlev1.Event{Kind: &spindlev1.Event_CheckStarted{CheckStarted: run}})
		}
		effect = extension.OwnEffect(log, id, journal.Commit)
	})
	if err != nil || run.GetEndTime() != nil {
		return run, err
	}
	if run, err = r.execute(ctx, check, run, effect); err != nil {
		return nil, err
	}
	return run, journal.Commit(func(log *thread.Log) { end(log, run) })
}

// execute uses no login shell, whose profile the model may have written.
func (r *round) execute(ctx context.Context, check *spindlev1.Check, started *spindlev1.CheckRun, effect *sandbox.Effect) (*spindlev1.CheckRun, error) {
	in := r.turn.Sandboxes[0]
	process, err := in.Exec(ctx, effect, &executorv1.ExecRequest{
		Command: check.GetCommand(), Yield: durationpb.New(timeoutOf(check)), KillOnYield: true, MaxOutputBytes: maxOutputBytes, OnCopy: check.GetHidden(),
	}, io.Discard)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, sandbox.ErrUnknownOutcome):
		return cutShort(started, err.Error()), nil
	case fault.Is(err, fault.KindInvalid): // As when the model has removed the working folder.
		run := proto.CloneOf(started)
		run.Status, run.Output = failed, text.FromBytes([]byte(err.Error()))
		return run, nil
	case err != nil:
		return nil, err
	case process.GetCutShort():
		return cutShort(started, "its executor shut down"), nil
	}
	// What the model did since the last checkpoint may be missing from files that it has never seen.
	var seen thread.Sighting
	err = r.turn.Journal.Read(func(log *thread.Log) { seen = log.Sightings[effect.Address.EnvironmentID] })
	if seen.Generation != effect.Address.Generation {
		return cutShort(started, "the workspace has been restored from a checkpoint since the answer"), err
	}
	return withResult(started, process), err
}

func withResult(started *spindlev1.CheckRun, process *executorv1.ProcessResult) *spindlev1.CheckRun {
	run := proto.CloneOf(started)
	run.Status, run.ExitCode, run.Output = failed, process.ExitCode, shell.Abridged(process)
	switch {
	case process.GetTimedOut():
		run.Status, run.ExitCode = timedOut, nil
	case process.GetExitCode() == 0:
		run.Status = passed
		return run
	}
	for _, note := range shell.Notes(process) {
		run.Output += "\n[" + note + "]"
	}
	return run
}

func cutShort(started *spindlev1.CheckRun, why string) *spindlev1.CheckRun {
	run := proto.CloneOf(started)
	run.Status, run.Output = cutOff, text.FromBytes([]byte(why))
	return run
}

func end(log *thread.Log, run *spindlev1.CheckRun) {
	run.EndTime = timestamppb.Now()
	log.Add(&spindlev1.Event{Kind: &spindlev1.Event_CheckEnded{CheckEnded: run}})
}

func timeoutOf(check *spindlev1.Check) time.Duration {
	return time.Duration(cmp.Or(check.GetTimeoutSeconds(), defaultTimeoutSeconds)) * time.Second
}

func nameOf(check *spindlev1.Check) string {
	command := strings.TrimSpace(check.GetCommand())
	if len(command) > maxNameBytes {
		command = text.Head(command, maxNameBytes) + "…"
	}
	return cmp.Or(check.GetName(), text.OneLine(command))
}
