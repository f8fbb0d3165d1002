// Package sandbox is the orchestrator's side of the executors: workspaces, and
// calls that run once however often they are sent.
package sandbox

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/placement"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
)

// Deadlines, by how much work a request may be.
const (
	controlTimeout = time.Minute
	fileTimeout    = 10 * time.Minute
)

// ErrUnknownOutcome reports a call that may or may not have run.
var ErrUnknownOutcome = errors.New("the outcome is unknown")

// A Client calls the executors. It is safe for concurrent use.
type Client struct {
	Pool *placement.Pool
	// Library, if set, has the skills that sandboxes should find.
	Library *library.Library
	// Allowance returns what executors hold a tenant to.
	Allowance func(tenant uuid.UUID) *spindlev1.Allowance
	// Network is what decides the secrets and mirrors that sandboxes have.
	Network Network
	// Patience is how long a request waits for an executor, and QueueTimeout how long a turn does.
	Patience, QueueTimeout time.Duration
	// TreeTimeout is the deadline of work on a whole workspace, and UserCommandTimeout that of a user's own command.
	TreeTimeout, UserCommandTimeout time.Duration
}

func (c *Client) briefly() placement.Wait { return placement.Wait{Limit: c.Patience} }

func (c *Client) party(tenant uuid.UUID, priority spindlev1.Priority) share.Party {
	return share.Party{Tenant: tenant, Weight: c.Allowance(tenant).GetQuotas().GetWeight(), Priority: priority}
}

// brieflyFor is for work that may stand in a line, where it has its tenant's share. A caller is waiting for it.
func (c *Client) brieflyFor(tenant uuid.UUID) placement.Wait {
	return placement.Wait{Limit: c.Patience, Party: c.party(tenant, spindlev1.Priority_PRIORITY_INTERACTIVE)}
}

// within bounds a request.
func within[Response any](ctx context.Context, timeout time.Duration, send func(context.Context) (Response, error)) (Response, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return send(ctx)
}

// explain turns an executor's status into one of the orchestrator's own errors. Others pass unchanged.
func explain(err error) error {
	answer, isStatus := status.FromError(err)
	if err == nil || !isStatus {
		return err
	}
	switch message := answer.Message(); answer.Code() {
	case codes.Aborted:
		return fault.ErrFenced
	case codes.InvalidArgument, codes.ResourceExhausted:
		return fault.New(fault.KindInvalid, "%s", message)
	case codes.NotFound:
		return fault.New(fault.KindNotFound, "%s", message)
	case codes.PermissionDenied:
		return fault.New(fault.KindForbidden, "%s", message)
	case codes.FailedPrecondition, codes.Unauthenticated:
		return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE, "%s", message)
	case codes.Unimplemented:
		return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE,
			"the executor runs a release that cannot do this: try again once it has been upgraded (%s)", message)
	default:
		return UnknownOutcome(errors.New(message))
	}
}

// UnknownOutcome returns an error that is ErrUnknownOutcome, and has the text of its cause.
func UnknownOutcome(cause error) error { return unknownOutcomeError{cause} }

type unknownOutcomeError struct{ error }

func (e unknownOutcomeError) Unwrap() []error { return []error{ErrUnknownOutcome, e.error} }
