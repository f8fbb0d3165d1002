package client

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestARefusalIsRepeatedOnlyIfItsHintIsWithinPatience(t *testing.T) {
	for hint, want := range map[time.Duration]codes.Code{0: codes.ResourceExhausted, time.Millisecond: codes.OK, time.Hour: codes.ResourceExhausted} {
		refusal, _ := status.New(codes.ResourceExhausted, "too many").WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(hint)})
		var refused atomic.Bool
		c := connect(t, flakyServer{create: func(context.Context) error {
			if refused.Swap(true) {
				return nil
			}
			return refusal.Err()
		}})
		if _, err := c.Threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{}); status.Code(err) != want {
			t.Errorf("after a hint of %v: %v", hint, err)
		}
	}
}
