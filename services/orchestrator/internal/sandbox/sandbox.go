package sandbox

import (
	"context"
	"io"
	"time"

	"google.golang.org/grpc"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

// A Sandbox runs a turn's calls in one environment, under one set of permissions.
// Its methods fill in their request's scope. Ending their context abandons a
// call, which goes on until it is cancelled or a new owner collects it.
type Sandbox struct {
	thread      *Thread
	workspace   *executorv1.Workspace
	turnID      string
	permissions *spindlev1.Permissions
}

// Environment returns the environment that the sandbox is for.
func (s Sandbox) Environment() *spindlev1.Environment { return s.workspace.GetEnvironment() }

// Permissions returns what the sandbox allows.
func (s Sandbox) Permissions() *spindlev1.Permissions { return s.permissions }

// With returns the sibling that also has a grant: the same files, and processes of its own.
func (s Sandbox) With(grant *spindlev1.Permissions) Sandbox {
	s.permissions = permission.Widen(s.permissions, grant)
	return s
}

// Check fails unless the executor would make this sandbox.
func (s Sandbox) Check(ctx context.Context) error {
	client := s.thread.client
	request := &executorv1.CheckPermissionsRequest{TenantId: s.thread.owner.GetTenantId(), Workspace: s.workspace, Permissions: s.permissions}
	_, err := unary(ctx, client, controlTimeout, client.rpc.CheckPermissions, request)
	return err
}

func (s Sandbox) scope() *executorv1.Scope {
	return &executorv1.Scope{
		Owner: s.thread.owner, Workspace: s.workspace, Permissions: s.permissions,
		TurnId: s.turnID, ConfirmedCallIds: s.thread.takeCommitted(),
	}
}

// Exec starts a command, and writes a preview of its output until it exits or yields.
func (s Sandbox) Exec(ctx context.Context, request *executorv1.ExecRequest, preview io.Writer) (*executorv1.ProcessResult, error) {
	request.Scope = s.scope()
	defer s.thread.noteAnswered(request.GetCall().GetId())
	return awaitProcess(ctx, s.thread.client, s.thread.client.rpc.Exec, request, request.GetYield().AsDuration(), preview)
}

// WriteStdin writes to a running command, and then waits as Exec does.
func (s Sandbox) WriteStdin(ctx context.Context, request *executorv1.WriteStdinRequest, preview io.Writer) (*executorv1.ProcessResult, error) {
	request.Scope = s.scope()
	defer s.thread.noteAnswered(request.GetCall().GetId())
	return awaitProcess(ctx, s.thread.client, s.thread.client.rpc.WriteStdin, request, request.GetYield().AsDuration(), preview)
}

func awaitProcess[Request any](ctx context.Context, client *Client,
	method func(context.Context, Request, ...grpc.CallOption) (grpc.ServerStreamingClient[executorv1.ProcessEvent], error),
	request Request, yield time.Duration, preview io.Writer,
) (*executorv1.ProcessResult, error) {
	previewed := false
	return send(ctx, client, yield+fileTimeout, func(ctx context.Context) (*executorv1.ProcessResult, error) {
		if previewed {
			preview = io.Discard // Attaching again would repeat what has been shown.
		}
		stream, err := method(ctx, request)
		if err != nil {
			return nil, err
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
func (s Sandbox) ApplyPatch(ctx context.Context, request *executorv1.ApplyPatchRequest) ([]*spindlev1.FileChange, error) {
	request.Scope = s.scope()
	defer s.thread.noteAnswered(request.GetCall().GetId())
	client := s.thread.client
	applied, err := unary(ctx, client, fileTimeout, client.rpc.ApplyPatch, request)
	return applied.GetChanges(), err
}

// ReadFile returns a file of at most maxBytes.
func (s Sandbox) ReadFile(ctx context.Context, path string, maxBytes int64) ([]byte, error) {
	client := s.thread.client
	file, err := unary(ctx, client, fileTimeout, client.rpc.ReadFile, &executorv1.ReadFileRequest{Scope: s.scope(), Path: path, MaxBytes: maxBytes})
	return file.GetData(), err
}

// ReadInstructions returns the AGENTS.md chain, outermost first, with at most maxBytes of each file.
func (s Sandbox) ReadInstructions(ctx context.Context, maxBytes int64) ([]*executorv1.InstructionFile, error) {
	client := s.thread.client
	read, err := unary(ctx, client, controlTimeout, client.rpc.ReadInstructions, &executorv1.ReadInstructionsRequest{Scope: s.scope(), MaxBytes: maxBytes})
	return read.GetFiles(), err
}

// DescribeRepository returns what git says of the workspace.
func (s Sandbox) DescribeRepository(ctx context.Context) (*executorv1.DescribeRepositoryResponse, error) {
	client := s.thread.client
	// It may be abandoned at any moment, so it neither holds the sandbox nor carries confirmations.
	scope := &executorv1.Scope{Owner: s.thread.owner, Workspace: s.workspace, Permissions: s.permissions}
	return unary(ctx, client, controlTimeout, client.rpc.DescribeRepository, &executorv1.DescribeRepositoryRequest{Scope: scope})
}

// FinishTurn returns what the turn has changed, and lets the sandbox go idle.
func (s Sandbox) FinishTurn(ctx context.Context) (*executorv1.FinishTurnResponse, error) {
	client := s.thread.client
	return unary(ctx, client, fileTimeout, client.rpc.FinishTurn, &executorv1.FinishTurnRequest{Scope: s.scope()})
}
