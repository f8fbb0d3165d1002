// Package fault names the ways in which a request or a turn can fail. Any other
// error is Spindle's own, and its text is kept from tenants.
package fault

import (
	"errors"
	"fmt"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Kind says what the caller of a failed request can do about it.
type Kind int

// The kinds of Request.
const (
	KindInvalid Kind = iota + 1
	KindNotFound
	KindExists
	KindUnauthenticated
	KindForbidden
	KindConflict
	KindLimit
	KindUnavailable
)

// A Request is an error whose message is meant for the caller.
type Request struct { //nolint:errname // Read with its package: fault.Request.
	Kind    Kind
	Field   string // Of the request, if one is to blame.
	Message string
	// RetryAfter, if set, is how long to wait before trying again.
	RetryAfter time.Duration
}

func (e *Request) Error() string {
	if e.Field != "" {
		return e.Field + ": " + e.Message
	}
	return e.Message
}

// New returns a request's error.
func New(kind Kind, format string, args ...any) error {
	return &Request{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Later refuses a request that is over a limit now, and may not be after a while.
func Later(retryAfter time.Duration, format string, args ...any) error {
	return &Request{Kind: KindLimit, Message: fmt.Sprintf(format, args...), RetryAfter: retryAfter}
}

// Invalid blames one field of a request.
func Invalid(field, format string, args ...any) error {
	return &Request{Kind: KindInvalid, Field: field, Message: fmt.Sprintf(format, args...)}
}

// NotFound reports a resource that does not exist, or is another tenant's.
func NotFound(resource string, id any) error {
	return New(KindNotFound, "%s %v not found", resource, id)
}

// Is reports whether err is a request's error of the given kind.
func Is(err error, kind Kind) bool {
	request, ok := errors.AsType[*Request](err)
	return ok && request.Kind == kind
}

// Within places an invalid request's field below the field that holds it.
// Other errors pass unchanged.
func Within(parent string, err error) error {
	request, ok := errors.AsType[*Request](err)
	if !ok || request.Kind != KindInvalid {
		return err
	}
	if request.Field != "" {
		parent += "." + request.Field
	}
	return Invalid(parent, "%s", request.Message)
}

// A Turn is an error that fails a turn with a stable code.
type Turn struct { //nolint:errname // Read with its package: fault.Turn.
	Code    spindlev1.ErrorCode
	Message string
	// Budget says whose it was, if one has run out.
	Budget string
}

func (e *Turn) Error() string { return e.Message }

// Proto returns the error as the API shows it.
func (e *Turn) Proto() *spindlev1.Error {
	return &spindlev1.Error{Code: e.Code, Message: e.Message, Budget: e.Budget}
}

// FailTurn returns an error that fails a turn.
func FailTurn(code spindlev1.ErrorCode, format string, args ...any) error {
	return &Turn{Code: code, Message: fmt.Sprintf(format, args...)}
}

// ErrFenced reports that another orchestrator owns the thread now, or that it is gone.
var ErrFenced = errors.New("the thread has a newer owner")

// ErrShuttingDown tells a caller to take its request to another node, or to come back.
var ErrShuttingDown = New(KindUnavailable, "this orchestrator is shutting down: try again")
