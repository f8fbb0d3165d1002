package hooks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// maxConcurrent bounds the hooks of one event that run at once.
	maxConcurrent   = 16
	maxWarningBytes = 500

	completed = spindlev1.HookStatus_HOOK_STATUS_COMPLETED
	failed    = spindlev1.HookStatus_HOOK_STATUS_FAILED
	blocked   = spindlev1.HookStatus_HOOK_STATUS_BLOCKED
	stopped   = spindlev1.HookStatus_HOOK_STATUS_STOPPED
)

// fields are those of the JSON object that a hook reads.
type fields = map[string]any

// An occasion is one occurrence of an event.
type occasion struct {
	event spindlev1.HookEvent
	// id tells it from the turn's others of that event, under every owner.
	id     string
	callID string
	// subjects are what a matcher may match.
	subjects []string
	fields   fields
}

// verdicts are the runs of an occasion's hooks, less the async ones, in the order of their definition.
type verdicts []*spindlev1.HookRun

// reasons joins those of the runs that have one of some statuses.
func (v verdicts) reasons(statuses ...spindlev1.HookStatus) string {
	var reasons []string
	for _, run := range v {
		switch {
		case !slices.Contains(statuses, run.GetStatus()):
		case run.GetStatus() == failed:
			reasons = append(reasons, failure(run))
		default:
			reasons = append(reasons, run.GetReason())
		}
	}
	return strings.Join(reasons, "\n")
}

// objection is empty if an action that the hooks guard may go ahead.
func (v verdicts) objection() string { return v.reasons(blocked, stopped, failed) }

func failure(run *spindlev1.HookRun) string {
	return title(run.GetEvent(), run.GetName()) + " failed: " + run.GetReason()
}

// fire runs an occasion's hooks side by side. It fails only if the turn cannot go on.
func (f *feature) fire(ctx context.Context, turn *extension.Turn, s *set, o occasion) (verdicts, error) {
	var group errgroup.Group
	group.SetLimit(maxConcurrent)
	runs, input := make(verdicts, len(s.of(o.event))), sync.OnceValue(func() string { return inputOf(turn, o) })
	for i, h := range s.of(o.event) {
		if len(o.subjects) > 0 && !slices.ContainsFunc(o.subjects, h.matches) {
			continue
		}
		r := &runner{handler: handler{f, turn, h.Hook, input()}, run: &spindlev1.HookRun{
			Id:    uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "%s/%d/%s/%d", turn.ID, o.event, o.id, i)).String(),
			Event: o.event, Name: hook.Name(h.Hook), Source: h.GetSource(), Key: h.GetKey(), StatusMessage: h.GetStatusMessage(),
			Mcp: h.GetMcpTool() != nil, CallId: o.callID, StartTime: timestamppb.Now(),
			Async: h.GetAsync() && o.event != hook.Interrupt, // Nothing runs beside a turn that has been stopped.
		}}
		group.Go(func() (err error) {
			if r.run.GetAsync() {
				return r.detach(ctx, s.async)
			}
			runs[i], err = r.once(ctx, io.Discard)
			return err
		})
	}
	err := group.Wait()
	return slices.DeleteFunc(runs, func(run *spindlev1.HookRun) bool { return run == nil }), err
}

// inputOf adds the fields that most events have to an occasion's own.
func inputOf(turn *extension.Turn, o occasion) string {
	all := fields{"session_id": turn.Root().ID.String(), "transcript_path": nil, "cwd": "", "hook_event_name": hook.EventName(o.event)}
	if len(turn.Sandboxes) > 0 {
		all["cwd"] = turn.Sandboxes[0].Environment().GetCwd()
	}
	if o.event != hook.SessionEnd {
		all["model"] = turn.Settings.GetModel()
	}
	if o.event != hook.SessionStart && o.event != hook.SessionEnd {
		all["turn_id"] = turn.ID
	}
	if o.event != hook.SessionEnd && o.event != hook.PreCompact && o.event != hook.PostCompact {
		all["permission_mode"] = permissionMode(turn.Settings)
	}
	if turn.SubAgent != nil {
		all["agent_id"], all["agent_type"] = turn.Key.ID.String(), turn.SubAgent.GetRole()
	}
	maps.Copy(all, o.fields)
	return extension.JSON(all)
}

func permissionMode(given *spindlev1.Settings) string {
	switch {
	case settings.Planning(given):
		return "plan"
	case given.GetApprovals().GetPolicy() == spindlev1.ApprovalPolicy_APPROVAL_POLICY_NEVER:
		return "bypassPermissions"
	}
	return "default"
}

// A runner keeps one run in the log.
type runner struct {
	handler
	run *spindlev1.HookRun
}

// inTurn drops a change that comes after the turn's end, as an async hook's may.
func (r *runner) inTurn(change func(*thread.Log)) func(*thread.Log) {
	return func(log *thread.Log) {
		if log.Turn.ID() == r.turn.ID {
			change(log)
		}
	}
}

// once returns the run's end: from the log, from an executor that has it under way, or by running it.
func (r *runner) once(ctx context.Context, started io.Writer) (*spindlev1.HookRun, error) {
	id, journal := r.run.GetId(), r.turn.Journal
	effect := sandbox.Unlogged() // For a hook that outlives its turn.
	err := journal.Stage(r.inTurn(func(log *thread.Log) {
		effect = extension.OwnEffect(log, id, func(change func(*thread.Log)) error { return journal.Commit(r.inTurn(change)) })
		if logged := log.Turn.HookRun(id); logged != nil {
			r.run = logged
		} else {
			log.Add(&spindlev1.Event{Kind: &spindlev1.Event_HookStarted{HookStarted: r.run}})
		}
	}))
	if err != nil || r.run.GetEndTime() != nil {
		return r.run, err
	}
	ended := proto.CloneOf(r.run)
	if err := r.handle(ctx, effect, started, ended); ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if errors.Is(err, fault.ErrFenced) {
		return nil, err
	}
	return ended, journal.Commit(r.inTurn(func(log *thread.Log) {
		if end(log, ended); ended.GetStatus() == failed {
			log.WarnOnce(text.OneLine(text.Head(failure(ended), maxWarningBytes)))
		}
	}))
}

func end(log *thread.Log, run *spindlev1.HookRun) {
	run.EndTime = timestamppb.Now()
	log.Add(&spindlev1.Event{Kind: &spindlev1.Event_HookEnded{HookEnded: run}})
}

// detach returns once the executor has an async hook, which it then runs to its end whatever becomes of the turn.
func (r *runner) detach(ctx context.Context, places chan struct{}) error {
	select {
	case places <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	waiting, started := context.WithCancel(ctx)
	defer started()
	r.turn.Go(func(ctx context.Context) {
		defer func() { <-places }()
		defer started()
		_, _ = r.once(ctx, signal(started)) // It fails only with the turn.
	})
	<-waiting.Done()
	return context.Cause(ctx)
}

// A signal is called at each write.
type signal func()

func (s signal) Write(data []byte) (int, error) {
	s()
	return len(data), nil
}
