// Package sandbox is the orchestrator's side of the executor: workspaces, and
// calls that run once however often they are sent.
package sandbox

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	resendDelay      = 50 * time.Millisecond
	uploadChunkBytes = 1 << 20

	// Deadlines, by how much work a request may be.
	controlTimeout = time.Minute
	fileTimeout    = 10 * time.Minute
	createTimeout  = 30 * time.Minute
)

// ErrUnknownOutcome reports a call that may or may not have run.
var ErrUnknownOutcome = errors.New("the outcome is unknown")

// A Client calls the executor. It is safe for concurrent use.
type Client struct {
	conn     *grpc.ClientConn
	rpc      executorv1.ExecutorServiceClient
	patience time.Duration
	// connection changes whenever the process at the other end may have.
	connection atomic.Int64
}

// NewClient returns a client that waits as long as patience for an executor that is out of reach.
func NewClient(conn *grpc.ClientConn, patience time.Duration) *Client {
	return &Client{conn: conn, rpc: executorv1.NewExecutorServiceClient(conn), patience: patience}
}

// Watch notices executor restarts until ctx ends, so that the next call is not
// addressed to an incarnation that is gone.
func (c *Client) Watch(ctx context.Context) {
	for state := c.conn.GetState(); c.conn.WaitForStateChange(ctx, state); {
		state = c.conn.GetState()
		c.connection.Add(1)
	}
}

// send repeats a request while the executor is out of reach. Every request of the executor's is safe to repeat.
func send[Response any](ctx context.Context, c *Client, timeout time.Duration, try func(context.Context) (Response, error)) (Response, error) {
	var lostAt time.Time
	for {
		began := time.Now()
		attempt, cancel := context.WithTimeout(ctx, timeout)
		response, err := try(attempt)
		cancel()
		if err == nil {
			return response, nil
		}
		if ctx.Err() != nil {
			return response, context.Cause(ctx)
		}
		// An attempt that outlasted our patience was connected, so this is a new outage.
		if lostAt.IsZero() || time.Since(began) > c.patience {
			lostAt = time.Now()
		}
		if status.Code(err) != codes.Unavailable || time.Since(lostAt) > c.patience {
			return response, c.explain(err)
		}
		time.Sleep(resendDelay)
	}
}

func unary[Request, Response any](ctx context.Context, c *Client, timeout time.Duration,
	method func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (Response, error) {
	return send(ctx, c, timeout, func(ctx context.Context) (Response, error) { return method(ctx, request) })
}

func (c *Client) explain(err error) error {
	const unavailable = spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE
	message := status.Convert(err).Message()
	switch status.Code(err) {
	case codes.Aborted:
		return fault.ErrFenced
	case codes.InvalidArgument, codes.ResourceExhausted:
		return fault.New(fault.KindInvalid, "%s", message)
	case codes.PermissionDenied:
		return fault.New(fault.KindForbidden, "%s", message)
	case codes.FailedPrecondition, codes.Unauthenticated:
		return fault.FailTurn(unavailable, "%s", message)
	case codes.Unavailable:
		return unknownOutcomeError{fault.FailTurn(unavailable, "the executor at %s cannot be reached: check that it is running", c.conn.Target())}
	default:
		return unknownOutcomeError{errors.New(message)}
	}
}

// unknownOutcomeError is ErrUnknownOutcome, with the text of its cause.
type unknownOutcomeError struct{ error }

func (e unknownOutcomeError) Unwrap() []error { return []error{ErrUnknownOutcome, e.error} }

// CreateWorkspace makes or checks a workspace, and returns its root and working folder as commands see them.
// If copyOf is not zero, the files come from that workspace.
func (c *Client) CreateWorkspace(ctx context.Context, tenant, id, copyOf uuid.UUID, spec *spindlev1.EnvironmentSpec) (root, cwd string, err error) {
	first := &executorv1.CreateWorkspaceRequest{TenantId: tenant.String(), WorkspaceId: id.String(), Spec: WithoutArchive(spec)}
	if copyOf != uuid.Nil {
		first.CopyOfWorkspaceId = copyOf.String()
	}
	created, err := send(ctx, c, createTimeout, func(ctx context.Context) (*executorv1.CreateWorkspaceResponse, error) {
		stream, err := c.rpc.CreateWorkspace(ctx)
		if err != nil {
			return nil, err
		}
		err = stream.Send(first)
		for chunk := range slices.Chunk(spec.GetUpload().GetArchive(), uploadChunkBytes) {
			if err != nil {
				break
			}
			err = stream.Send(&executorv1.CreateWorkspaceRequest{Archive: chunk})
		}
		if err != nil && !errors.Is(err, io.EOF) { // After EOF, receiving gives the reason.
			return nil, err
		}
		return stream.CloseAndRecv()
	})
	return created.GetRoot(), created.GetCwd(), err
}

// WithoutArchive returns a copy of a spec, less an upload's bytes.
func WithoutArchive(spec *spindlev1.EnvironmentSpec) *spindlev1.EnvironmentSpec {
	if spec.GetUpload() == nil {
		return proto.CloneOf(spec)
	}
	return &spindlev1.EnvironmentSpec{
		Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{}},
		Env:    spec.GetEnv(),
		Mounts: spec.GetMounts(),
	}
}

// DeleteWorkspace removes a managed workspace's files.
func (c *Client) DeleteWorkspace(ctx context.Context, tenant, id uuid.UUID) error {
	_, err := unary(ctx, c, fileTimeout, c.rpc.DeleteWorkspace, &executorv1.DeleteWorkspaceRequest{TenantId: tenant.String(), WorkspaceId: id.String()})
	return err
}

// DeleteThread ends a thread's processes and removes its files, apart from its workspaces.
func (c *Client) DeleteThread(ctx context.Context, tenant, id uuid.UUID) error {
	_, err := unary(ctx, c, fileTimeout, c.rpc.CloseThread, &executorv1.CloseThreadRequest{TenantId: tenant.String(), ThreadId: id.String(), DeleteFiles: true})
	return err
}

// StopProcesses ends a thread's sandboxes, and so all that runs in them.
func (c *Client) StopProcesses(ctx context.Context, key thread.Key) error {
	_, err := unary(ctx, c, controlTimeout, c.rpc.CloseThread, &executorv1.CloseThreadRequest{TenantId: key.Tenant.String(), ThreadId: key.ID.String()})
	return err
}

// Processes lists a thread's commands that have outlived their calls.
func (c *Client) Processes(ctx context.Context, key thread.Key) ([]*spindlev1.Process, error) {
	listed, err := unary(ctx, c, controlTimeout, c.rpc.ListProcesses, &executorv1.ListProcessesRequest{TenantId: key.Tenant.String(), ThreadId: key.ID.String()})
	return listed.GetProcesses(), err
}
