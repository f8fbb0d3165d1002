package rpc

import (
	"slices"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const nothingDone = "NOTHING_DONE"

// Refusal returns an UNAVAILABLE which, unlike that of a broken connection, says that the call did nothing.
func Refusal(message string) error {
	refusal, err := status.New(codes.Unavailable, message).WithDetails(&errdetails.ErrorInfo{Reason: nothingDone})
	if err != nil {
		return status.Error(codes.Unavailable, message)
	}
	return refusal.Err()
}

// IsRefusal reports whether a server has said that a call did nothing, and may be sent again.
func IsRefusal(err error) bool {
	return IsMisdirected(err) || slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		info, _ := detail.(*errdetails.ErrorInfo)
		return info.GetReason() == nothingDone
	})
}
