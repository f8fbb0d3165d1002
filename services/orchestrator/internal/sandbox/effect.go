package sandbox

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/rpc"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

var errExecutorLost = UnknownOutcome(errors.New("the executor that it was sent to has been restarted or lost"))

// An Effect is something that an executor must do at most once. Ending the context of the request
// that carries it abandons it: it goes on until it is cancelled, or a new owner collects it.
type Effect struct {
	ID string
	// Address is the one place where it may run, as the log has it.
	Address thread.Address
	// Sent is whether it may have started there. Until then it can be addressed anew.
	Sent bool
	// Log makes a new address durable.
	Log func(thread.Address) error
}

// Unlogged returns an effect that no later owner will ask after.
func Unlogged() *Effect {
	return &Effect{ID: uuid.NewString(), Log: func(thread.Address) error { return nil }}
}

func (e *Effect) dispatch(to thread.Address) (*executorv1.Call, error) {
	if e.Address != to {
		if e.Sent {
			return nil, errExecutorLost
		}
		if err := e.Log(to); err != nil {
			return nil, err
		}
	}
	e.Address, e.Sent = to, true
	return &executorv1.Call{Id: e.ID, Incarnation: to.Incarnation}, nil
}

// cause has an executor carry an effect out.
func cause[Response any](ctx context.Context, s Sandbox, effect *Effect, timeout time.Duration,
	try func(context.Context, session, *executorv1.Call) (Response, error),
) (Response, error) {
	response, err := send(ctx, s, timeout, func(ctx context.Context, on session) (none Response, _ error) {
		sentBefore := effect.Sent
		call, err := effect.dispatch(on.address)
		if err != nil {
			return none, err
		}
		response, err := try(ctx, on, call)
		if status.Code(err) == codes.OutOfRange {
			effect.Sent = false // The one executor that could have started it says that it never will.
		} else if err != nil && rpc.IsRefusal(err) {
			effect.Sent = sentBefore
		}
		return response, err
	})
	if ctx.Err() == nil {
		s.link.noteAnswered(effect.ID)
	}
	if effect.Sent && errors.Is(err, placement.ErrGaveUp) {
		err = UnknownOutcome(err)
	}
	return response, err
}

// unary sends the request of an effect, and tells one that found no connection from one whose outcome is unknown.
func unary[Request, Response any](ctx context.Context, method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request) (Response, error) {
	var reached peer.Peer
	response, err := method(ctx, request, grpc.Peer(&reached))
	if reached.Addr == nil {
		err = unsent(err)
	}
	return response, err
}

// unsent marks the failure of a request that found no connection as one that did nothing.
func unsent(err error) error {
	if status.Code(err) == codes.Unavailable {
		return rpc.Refusal(status.Convert(err).Message())
	}
	return err
}

// Exec starts a command, and writes a preview of its output until it exits or yields. It fills in the request's scope and call.
func (s Sandbox) Exec(ctx context.Context, effect *Effect, request *executorv1.ExecRequest, preview io.Writer) (*executorv1.ProcessResult, error) {
	return awaitProcess(ctx, s, effect, request.GetYield().AsDuration(), preview, func(ctx context.Context, on session, call *executorv1.Call) (processStream, error) {
		request.Scope, request.Call = on.scope, call
		return on.Exec(ctx, request)
	})
}

// WriteStdin writes to a running command, and then waits as Exec does.
func (s Sandbox) WriteStdin(ctx context.Context, effect *Effect, request *executorv1.WriteStdinRequest, preview io.Writer) (*executorv1.ProcessResult, error) {
	return awaitProcess(ctx, s, effect, request.GetYield().AsDuration(), preview, func(ctx context.Context, on session, call *executorv1.Call) (processStream, error) {
		request.Scope, request.Call = on.scope, call
		return on.WriteStdin(ctx, request)
	})
}

type processStream = grpc.ServerStreamingClient[executorv1.ProcessEvent]

func awaitProcess(ctx context.Context, s Sandbox, effect *Effect, yield time.Duration, preview io.Writer,
	open func(context.Context, session, *executorv1.Call) (processStream, error),
) (*executorv1.ProcessResult, error) {
	previewed := false
	return cause(ctx, s, effect, yield+fileTimeout, func(ctx context.Context, on session, call *executorv1.Call) (*executorv1.ProcessResult, error) {
		if previewed {
			preview = io.Discard // Attaching again would repeat what has been shown.
		}
		stream, err := open(ctx, on, call)
		if err != nil {
			return nil, unsent(err)
		}
		for {
			event, err := stream.Recv()
			if err != nil {
				return nil, err
			}
			if result := event.GetResult(); result != nil {
				_, _ = stream.Recv() // Reading to the end spares the connection a reset.
				return result, nil
			}
			previewed = true
			_, _ = preview.Write(event.GetOutput()) // A preview that fails costs nothing else.
		}
	})
}

// ApplyPatch applies a patch wholly or not at all.
func (s Sandbox) ApplyPatch(ctx context.Context, effect *Effect, patch, workdir string) ([]*spindlev1.FileChange, error) {
	applied, err := cause(ctx, s, effect, fileTimeout, func(ctx context.Context, on session, call *executorv1.Call) (*executorv1.ApplyPatchResponse, error) {
		return unary(ctx, on.ApplyPatch, &executorv1.ApplyPatchRequest{Scope: on.scope, Call: call, Patch: patch, Workdir: workdir})
	})
	return applied.GetChanges(), err
}
