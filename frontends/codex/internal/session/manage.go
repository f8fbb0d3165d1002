package session

import (
	"context"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type settingsParams struct {
	wire.Overrides
	ThreadID     string     `json:"threadId"`
	Environments wire.Given `json:"environments"`
}

func (x *exchange) updateSettings(ctx context.Context, params *settingsParams) (any, error) {
	return wire.Empty{}, x.applySettings(ctx, params)
}

// applySettings makes overrides the thread's own. It calls the API only if they change something.
func (x *exchange) applySettings(ctx context.Context, params *settingsParams) error {
	if params.Environments {
		return errEnvironments
	}
	sub, err := x.attach(ctx, params.ThreadID)
	if err != nil {
		return err
	}
	change, err := x.catalog.Change(sub.narrator.Thread(), &params.Overrides)
	if err != nil {
		return err
	}
	if change.Settings != nil {
		updated, err := x.api.Threads.UpdateThread(ctx, &spindlev1.UpdateThreadRequest{ThreadId: sub.threadID, Settings: change.Settings})
		if err != nil {
			return err
		}
		sub.narrator.Updated(updated)
	}
	x.warnOfIgnored(sub, change)
	return nil
}

type setNameParams struct {
	ThreadID string `json:"threadId"`
	Name     string `json:"name"`
}

func (x *exchange) setName(ctx context.Context, params *setNameParams) (any, error) {
	_, err := x.update(ctx, params.ThreadID, &params.Name, nil)
	return wire.Empty{}, err
}

func (x *exchange) archive(ctx context.Context, params *wire.ThreadRef) (any, error) {
	_, err := x.update(ctx, params.ThreadID, nil, new(true))
	return wire.Empty{}, err
}

func (x *exchange) unarchive(ctx context.Context, params *wire.ThreadRef) (any, error) {
	thread, err := x.update(ctx, params.ThreadID, nil, new(false))
	return wire.ThreadBody{Thread: x.catalog.Thread(thread)}, err
}

// update tells the client of its change, unless the thread's events will.
func (x *exchange) update(ctx context.Context, threadID string, name *string, archived *bool) (*spindlev1.Thread, error) {
	followed := x.hold(threadID) != nil
	thread, err := x.api.Threads.UpdateThread(ctx, &spindlev1.UpdateThreadRequest{ThreadId: threadID, Name: name, Archived: archived})
	if err == nil && !followed {
		translate.TellUpdate(&x.after, thread.GetId(), &spindlev1.ThreadUpdated{Name: name, Archived: archived})
	}
	return thread, err
}

type revertParams struct {
	wire.ThreadRef
	BeforeTurnID string `json:"beforeTurnId"`
}

type revertResult struct {
	wire.ThreadBody
	TurnsBackwardsCursor string `json:"turnsBackwardsCursor,omitempty"`
	ItemsBackwardsCursor string `json:"itemsBackwardsCursor,omitempty"`
}

// revertThread takes a managed workspace back too. A bound folder stays as it is, as in Codex.
func (x *exchange) revertThread(ctx context.Context, params *revertParams) (any, error) {
	followed := x.hold(params.ThreadID) != nil
	point := &spindlev1.RevertThreadRequest_BeforeTurnId{BeforeTurnId: params.BeforeTurnID}
	if _, err := x.api.Threads.RevertThread(ctx, &spindlev1.RevertThreadRequest{ThreadId: params.ThreadID, Point: point}); err != nil {
		return nil, err
	}
	now, err := x.snapshot(ctx, params.ThreadID)
	if err != nil {
		return nil, err
	}
	result := revertResult{ThreadBody: wire.ThreadBody{Thread: x.catalog.Thread(now.thread)}}
	result.TurnsBackwardsCursor, result.ItemsBackwardsCursor = backwardsCursors(now)
	if !followed {
		x.after.Notify("thread/reverted", params.ThreadRef)
	}
	return result, nil
}

func (x *exchange) deleteThread(ctx context.Context, params *wire.ThreadRef) (any, error) {
	sub := x.hold(params.ThreadID)
	if _, err := x.api.Threads.DeleteThread(ctx, &spindlev1.DeleteThreadRequest{ThreadId: params.ThreadID}); err != nil {
		return nil, err
	}
	if sub != nil {
		x.threads.remove(sub)
	}
	x.after.Notify("thread/deleted", params)
	return wire.Empty{}, nil
}
