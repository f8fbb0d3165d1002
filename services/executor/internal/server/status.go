package server

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/internal/rpc"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/services/executor/internal/fault"
)

var statusCodes = map[fault.Kind]codes.Code{
	fault.Internal:    codes.Internal,
	fault.Invalid:     codes.InvalidArgument,
	fault.Denied:      codes.PermissionDenied,
	fault.Unready:     codes.FailedPrecondition,
	fault.Fenced:      codes.Aborted,
	fault.Lost:        codes.DataLoss,
	fault.Cancelled:   codes.Canceled,
	fault.Departed:    codes.OutOfRange,
	fault.Unavailable: codes.Unavailable,
	fault.Missing:     codes.NotFound,
}

// maxStatusBytes keeps a message, which travels in a header, within what peers accept.
const maxStatusBytes = 16 << 10

func toStatus(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	message := text.Head(text.FromBytes([]byte(err.Error())), maxStatusBytes)
	if fault.KindOf(err) == fault.Unavailable {
		return rpc.Refusal(message)
	}
	return status.Error(statusCodes[fault.KindOf(err)], message)
}
