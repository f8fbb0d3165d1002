package thread

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// maxYield bounds how long one call waits for a process.
const maxYield = time.Hour

// Exec runs a command. Its result is a ProcessResult.
func (r *Registry) Exec(request *executorv1.ExecRequest) (*Call, error) {
	scope := request.GetScope()
	return r.once(scope, request.GetCall(), func(ctx context.Context, v *visit, preview *process.Preview) (proto.Message, error) {
		if strings.ContainsRune(request.GetCommand(), 0) {
			return nil, fault.Invalid.Errorf("a command cannot contain a NUL character")
		}
		enter := v.markedBox
		if request.GetOnCopy() {
			enter = v.boxOnCopy
		}
		b, done, err := enter(ctx)
		if err != nil {
			return nil, err
		}
		defer done()
		blocked := b.WatchBlocked()
		defer blocked()
		// An image's profile would replace its PATH, and what its shell sets as it starts is set already.
		login := request.GetLogin() && scope.GetWorkspace().GetEnvironment().GetSpec().GetImage() == nil
		filter := request.GetFilter()
		p, err := process.Start(&r.goroutines, b.Sandbox, wire.Command{
			Script: request.GetCommand(), Dir: pathIn(scope, request.GetWorkdir()),
			Shell: request.GetShell(), Login: login, TTY: request.GetTty() && filter == nil,
			Filter: filter != nil, Input: filter.GetInput(), Env: filter.GetVariables(),
		}, preview)
		if err != nil {
			return nil, err
		}
		p.EndWith(r.grace, shutdownNotice)
		result, err := collect(ctx, p, p.Started, waitFor(request, request.GetKillOnYield() || request.GetOnCopy()), blocked)
		if err == nil && result.ExitCode == nil {
			result.SessionId = v.addSession(p, b)
		} else if err == nil {
			result.CutShort = result.GetExitCode() == process.KilledCode && r.Overtime()
		}
		return result, err
	})
}

func (v *visit) addSession(p *process.Process, b *box) int32 {
	v.mu.Lock()
	id, evicted := v.sessions.add(p, b, v.scope.GetTurnId())
	v.mu.Unlock()
	if evicted != nil && !evicted.process.Exited() {
		evicted.process.Kill()
	}
	return id
}

// WriteStdin types into a session, or only waits on it. Its result is a ProcessResult.
func (r *Registry) WriteStdin(request *executorv1.WriteStdinRequest) (*Call, error) {
	scope := request.GetScope()
	return r.once(scope, request.GetCall(), func(ctx context.Context, v *visit, preview *process.Preview) (proto.Message, error) {
		v.mu.Lock()
		s := v.sessions.use(request.GetSessionId(), scope.GetTurnId())
		v.mu.Unlock()
		if s == nil {
			return nil, fault.Invalid.Errorf("there is no session %d: it has ended, or never existed", request.GetSessionId())
		}
		if !s.process.Exited() {
			done, err := v.prepare(ctx, s.box)
			if err != nil {
				return nil, err
			}
			defer done()
		}
		started, blocked := time.Now(), s.box.WatchBlocked()
		defer blocked()
		if err := s.process.Write(request.GetChars()); err != nil {
			return nil, err
		}
		s.process.Show(preview)
		result, err := collect(ctx, s.process, started, waitFor(request, false), blocked)
		if err == nil && result.ExitCode == nil {
			result.SessionId = s.id
			return result, nil
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.sessions.remove(s)
		return result, err
	})
}

// waiting is what ExecRequest and WriteStdinRequest have in common.
type waiting interface {
	GetYield() *durationpb.Duration
	GetMaxOutputBytes() int64
}

func waitFor(request waiting, kill bool) process.Wait {
	return process.Wait{Yield: min(request.GetYield().AsDuration(), maxYield), Kill: kill, MaxBytes: request.GetMaxOutputBytes()}
}

func collect(ctx context.Context, p *process.Process, started time.Time, wait process.Wait, blocked func() []string) (*executorv1.ProcessResult, error) {
	got, err := p.Report(ctx, started, wait)
	if err != nil {
		return nil, err
	}
	result := &executorv1.ProcessResult{
		Head: got.Head, Tail: got.Tail, OmittedBytes: got.Omitted, Lines: got.Lines,
		WallTime: durationpb.New(got.Waited), Command: p.Command.Script, Cwd: p.Command.Dir,
		BlockedHosts: blocked(), TimedOut: got.TimedOut, LimitNotices: got.Notices, Errors: got.Errors,
	}
	if got.Exited {
		result.ExitCode = &got.Code
	}
	return result, nil
}

// Processes lists a thread's running sessions, oldest first. It does not count as a use.
func (r *Registry) Processes(tenant, id string) []*spindlev1.Process {
	r.mu.Lock()
	t := r.threads[key{tenant, id}]
	r.mu.Unlock()
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	var list []*spindlev1.Process
	for _, s := range t.sessions {
		if p := s.process; !p.Exited() && s.box.Alive() {
			list = append(list, &spindlev1.Process{
				SessionId: s.id, EnvironmentId: s.box.workspace.GetEnvironment().GetId(), Permissions: s.box.permissions,
				Command: p.Command.Script, Cwd: p.Command.Dir, StartTime: timestamppb.New(p.Started),
			})
		}
	}
	slices.SortFunc(list, func(a, b *spindlev1.Process) int { return a.GetStartTime().AsTime().Compare(b.GetStartTime().AsTime()) })
	return list
}

// AwaitExit waits up to a time for a session's process to exit, and reports whether it still runs.
func (r *Registry) AwaitExit(ctx context.Context, tenant, id string, sessionID int32, yield time.Duration) (running bool, _ error) {
	t, err := r.enter(key{tenant, id})
	if err != nil {
		return false, err
	}
	// It only marks the thread as used. To stay inside would keep its other sandboxes, and a drain, waiting.
	t.mu.Lock()
	var awaited *session
	if i := t.sessions.index(sessionID); i >= 0 {
		awaited = t.sessions[i]
	}
	t.mu.Unlock()
	if t.leave(); awaited == nil {
		return false, nil
	}
	select {
	case <-awaited.process.Done():
		return false, nil
	case <-time.After(min(yield, r.config.IdleLimit/2)):
		return true, nil
	case <-ctx.Done():
		return true, context.Cause(ctx)
	}
}
