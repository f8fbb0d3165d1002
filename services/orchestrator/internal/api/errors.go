package api

import (
	"context"
	"encoding/base64"
	"errors"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

var kindCodes = map[fault.Kind]codes.Code{
	fault.KindInvalid:         codes.InvalidArgument,
	fault.KindNotFound:        codes.NotFound,
	fault.KindExists:          codes.AlreadyExists,
	fault.KindUnauthenticated: codes.Unauthenticated,
	fault.KindForbidden:       codes.PermissionDenied,
	fault.KindConflict:        codes.FailedPrecondition,
	fault.KindLimit:           codes.ResourceExhausted,
	fault.KindUnavailable:     codes.Unavailable,
}

// httpStatuses covers the errors that are written without the transcoder.
var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:   http.StatusBadRequest,
	codes.Unauthenticated:   http.StatusUnauthorized,
	codes.PermissionDenied:  http.StatusForbidden,
	codes.NotFound:          http.StatusNotFound,
	codes.ResourceExhausted: http.StatusTooManyRequests,
	codes.Unavailable:       http.StatusServiceUnavailable,
}

// toStatus is the one place where an error becomes a status.
func toStatus(ctx context.Context, logger *slog.Logger, err error) *status.Status {
	request, isRequest := errors.AsType[*fault.Request](err)
	failure, isFailure := errors.AsType[*fault.Turn](err)
	_, isElsewhere := errors.AsType[*store.OwnedElsewhereError](err)
	passed, isStatus := status.FromError(err)
	switch {
	case isRequest:
		return requestStatus(request)
	case ctx.Err() != nil && err != nil:
		if shutdown, ok := errors.AsType[*fault.Request](context.Cause(ctx)); ok {
			return requestStatus(shutdown)
		}
		return status.FromContextError(ctx.Err())
	case isStatus:
		return passed
	case isFailure:
		return status.New(codes.Unavailable, failure.Message)
	case errors.Is(err, fault.ErrFenced) || isElsewhere:
		return status.New(codes.Unavailable, "the thread has just moved to another orchestrator: try again")
	case store.IsTransient(err):
		return status.New(codes.Unavailable, "the database cannot be reached: try again")
	default:
		logger.Error("a request failed", "error", err)
		return status.New(codes.Internal, "internal error: the orchestrator's log has the cause")
	}
}

func requestStatus(request *fault.Request) *status.Status {
	plain := status.New(kindCodes[request.Kind], request.Error())
	var detail protoadapt.MessageV1
	switch {
	case request.RetryAfter > 0:
		detail = &errdetails.RetryInfo{RetryDelay: durationpb.New(request.RetryAfter)}
	case request.Field != "":
		detail = &errdetails.BadRequest{FieldViolations: []*errdetails.BadRequest_FieldViolation{{Field: request.Field, Description: request.Message}}}
	default:
		return plain
	}
	if detailed, err := plain.WithDetails(detail); err == nil {
		return detailed
	}
	return plain
}

// validate applies the rules that the protos declare.
func validate(request any) error {
	message, ok := request.(proto.Message)
	if !ok {
		return nil
	}
	err := protovalidate.Validate(message, protovalidate.WithFailFast())
	if invalid, ok := errors.AsType[*protovalidate.ValidationError](err); ok {
		first := invalid.Violations[0].Proto
		return fault.Invalid(protovalidate.FieldPathString(first.GetField()), "%s", first.GetMessage())
	}
	return err
}

// writeStatus answers a request that never reached the gRPC server, in the protocol that it came in.
func writeStatus(w http.ResponseWriter, r *http.Request, failure *status.Status) {
	if contentType := r.Header.Get("Content-Type"); strings.HasPrefix(contentType, "application/grpc") {
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Grpc-Status", strconv.Itoa(int(failure.Code())))
		w.Header().Set("Grpc-Message", url.PathEscape(failure.Message()))
		if details, err := proto.Marshal(failure.Proto()); err == nil && len(failure.Details()) > 0 {
			w.Header().Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
		}
		return
	}
	code, known := httpStatuses[failure.Code()]
	if !known {
		code = http.StatusInternalServerError
	}
	if code == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	for _, detail := range failure.Details() {
		if hint, is := detail.(*errdetails.RetryInfo); is {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(hint.GetRetryDelay().AsDuration().Seconds()))))
		}
	}
	body, _ := jsonOutput.Marshal(failure.Proto()) // A status holds nothing that JSON cannot.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(code)
	_, _ = w.Write(body) //nolint:gosec // It is JSON, and labelled so.
}
