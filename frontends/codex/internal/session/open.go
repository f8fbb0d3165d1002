package session

import (
	"context"
	"path"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type startThreadParams struct {
	wire.Overrides
	Ephemeral          bool   `json:"ephemeral"`
	SessionStartSource string `json:"sessionStartSource"`
	// Environments asks for none if it is empty, and for the default if it is nil.
	Environments []wire.Empty       `json:"environments"`
	DynamicTools []wire.DynamicTool `json:"dynamicTools"`
}

func (p *startThreadParams) request() (*spindlev1.CreateThreadRequest, error) {
	request := &spindlev1.CreateThreadRequest{Ephemeral: p.Ephemeral, NoEnvironment: p.Environments != nil}
	switch {
	case len(p.Environments) > 0:
		return nil, errEnvironments
	case request.GetNoEnvironment(), p.Cwd == "":
	case !path.IsAbs(p.Cwd):
		return nil, refusal("cwd %q is relative: give the absolute path of a folder that the server allows with --allow-dir", p.Cwd)
	default:
		spec := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Bound{Bound: &spindlev1.BoundSource{Cwd: p.Cwd}}}
		request.Environments = []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}
	}
	return request, nil
}

var errEnvironments = refusal("Spindle cannot select Codex's environments: give a cwd when the thread starts")

func (x *exchange) startThread(ctx context.Context, params *startThreadParams) (any, error) {
	if x.threads.full() {
		return nil, errSubscriptions
	}
	request, err := params.request()
	if err != nil {
		return nil, err
	}
	change, err := x.catalog.Start(&params.Overrides)
	if err != nil {
		return nil, err
	}
	request.Settings = change.Settings
	if params.SessionStartSource == "clear" {
		request.Settings.FollowsClear = new(true)
	}
	if request.GetNoEnvironment() { // Such as the terminal client's thread for titles. It can reach no server, and should not fail for one.
		request.Settings.Clear = append(request.Settings.Clear, "mcp_servers")
	}
	if request.Settings.ClientTools, err = translate.ClientTools(params.DynamicTools); err != nil {
		return nil, err
	}
	created, err := x.api.Threads.CreateThread(ctx, request)
	if err != nil {
		return nil, err
	}
	opened := x.catalog.Opened(created.GetThread())
	x.announce(created.GetThread(), opened, change)
	return opened, nil
}

// announce follows a thread that is new.
func (x *exchange) announce(thread *spindlev1.Thread, opened *wire.OpenedThread, change translate.Change) {
	sub := x.subscribe(snapshot{thread: thread})
	x.after.Notify("thread/started", wire.ThreadBody{Thread: opened.Thread})
	x.warnOfIgnored(sub, change)
}

// warnOfIgnored does not repeat itself, as a client sends the same parameters with every turn.
func (x *exchange) warnOfIgnored(sub *subscription, change translate.Change) {
	if names := strings.Join(change.Ignored, ", "); names != "" && names != sub.warned {
		sub.warned = names
		x.warn(sub.threadID, "Spindle does not support these settings, so they have no effect: %s.", names)
	}
}

// sourceParams say where a resumed or forked thread comes from.
type sourceParams struct {
	wire.Overrides
	ThreadID     string     `json:"threadId"`
	ExcludeTurns bool       `json:"excludeTurns"`
	Path         wire.Given `json:"path"`
	History      wire.Given `json:"history"`
}

func (p *sourceParams) check() error {
	if p.Path || p.History {
		return refusal("Spindle finds a thread only by its threadId: leave out path and history")
	}
	return nil
}

type resumeThreadParams struct {
	sourceParams
	InitialTurnsPage *turnsQuery `json:"initialTurnsPage"`
}

func (x *exchange) resumeThread(ctx context.Context, params *resumeThreadParams) (any, error) {
	if err := params.check(); err != nil {
		return nil, err
	}
	x.hold(params.ThreadID) // An earlier subscription must tell nothing that comes after the snapshot.
	now, err := x.snapshot(ctx, params.ThreadID)
	if err != nil {
		return nil, err
	}
	change, err := x.catalog.Change(now.thread, &params.Overrides)
	if err != nil {
		return nil, err
	}
	if change.Settings != nil {
		updated, err := x.api.Threads.UpdateThread(ctx, &spindlev1.UpdateThreadRequest{ThreadId: params.ThreadID, Settings: change.Settings})
		if err != nil {
			return nil, err
		}
		now.thread.Settings = updated.GetSettings()
	}
	opened, err := x.describe(ctx, now.thread, !params.ExcludeTurns)
	if err != nil {
		return nil, err
	}
	opened.TurnsBackwardsCursor, opened.ItemsBackwardsCursor = backwardsCursors(now)
	if params.InitialTurnsPage != nil {
		if opened.InitialTurnsPage, err = x.turns(ctx, now.thread, *params.InitialTurnsPage); err != nil {
			return nil, err
		}
	}
	x.warnOfIgnored(x.subscribe(now), change)
	return opened, nil
}

type forkThreadParams struct {
	sourceParams
	LastTurnID   string `json:"lastTurnId"`
	BeforeTurnID string `json:"beforeTurnId"`
	Ephemeral    bool   `json:"ephemeral"`
}

func (x *exchange) forkThread(ctx context.Context, params *forkThreadParams) (any, error) {
	if err := params.check(); err != nil {
		return nil, err
	}
	if x.threads.full() {
		return nil, errSubscriptions
	}
	parent, err := x.getThread(ctx, params.ThreadID)
	if err != nil {
		return nil, err
	}
	change, err := x.catalog.Change(parent, &params.Overrides)
	if err != nil {
		return nil, err
	}
	request := &spindlev1.ForkThreadRequest{ThreadId: parent.GetId(), LastTurnId: params.LastTurnID, Settings: change.Settings, Ephemeral: params.Ephemeral}
	if params.BeforeTurnID != "" {
		if request.LastTurnId, err = x.turnBefore(ctx, parent.GetId(), params.BeforeTurnID); err != nil {
			return nil, err
		}
	}
	fork, err := x.api.Threads.ForkThread(ctx, request)
	if err != nil {
		return nil, err
	}
	opened, err := x.describe(ctx, fork, !params.ExcludeTurns)
	if err != nil {
		return nil, err
	}
	x.announce(fork, opened, change)
	return opened, nil
}

func (x *exchange) turnBefore(ctx context.Context, threadID, turnID string) (string, error) {
	request := &spindlev1.ListTurnsRequest{ThreadId: threadID, NewestFirst: true}
	for passed := false; ; {
		listed, err := x.api.Threads.ListTurns(ctx, request)
		if err != nil {
			return "", err
		}
		for _, turn := range listed.GetTurns() {
			if passed {
				return turn.GetId(), nil
			}
			passed = turn.GetId() == turnID
		}
		if request.PageToken = listed.GetNextPageToken(); request.GetPageToken() == "" {
			return "", refusal("the thread has no turn before %q: start a new thread instead", turnID)
		}
	}
}
