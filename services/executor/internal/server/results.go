package server

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/thread"
)

// previewDelay gathers output into fewer events, and spares a quick command any at all.
const previewDelay = 10 * time.Millisecond

type processStream = grpc.ServerStreamingServer[executorv1.ProcessEvent]

// answer returns a call's result.
func answer[Response proto.Message](ctx context.Context, call *thread.Call) (Response, error) {
	response, err := thread.Await[Response](ctx, call)
	settle(ctx, call)
	return response, toStatus(err)
}

// follow sends a call's output as it comes, and then its result.
func follow(call *thread.Call, stream processStream) error {
	if err := sendPreview(call, stream); err != nil {
		return err
	}
	return sendResult(call, stream)
}

// followFilter says that the call has been taken, and then sends only its result.
func followFilter(call *thread.Call, stream processStream) error {
	if err := stream.Send(&executorv1.ProcessEvent{Kind: &executorv1.ProcessEvent_Output{}}); err != nil {
		return err
	}
	return sendResult(call, stream)
}

func sendResult(call *thread.Call, stream processStream) error {
	result, err := thread.Await[*executorv1.ProcessResult](stream.Context(), call)
	defer settle(stream.Context(), call)
	if err != nil {
		return toStatus(err)
	}
	return stream.Send(&executorv1.ProcessEvent{Kind: &executorv1.ProcessEvent_Result{Result: result}})
}

// settle follows the sending of a result, which a caller that has gone did not get.
func settle(ctx context.Context, call *thread.Call) {
	if ctx.Err() == nil {
		call.Delivered()
	}
}

// sendPreview returns when the call or the stream ends.
func sendPreview(call *thread.Call, stream processStream) error {
	gather := time.NewTimer(previewDelay)
	defer gather.Stop()
	var grew <-chan struct{}
	for sent := 0; ; {
		select {
		case <-call.Done():
			return nil
		case <-stream.Context().Done():
			return nil
		case <-grew:
			grew = nil
			gather.Reset(previewDelay)
		case <-gather.C:
			var output []byte
			if output, grew = call.Preview.Since(sent); len(output) == 0 {
				continue
			}
			sent += len(output)
			if err := stream.Send(&executorv1.ProcessEvent{Kind: &executorv1.ProcessEvent_Output{Output: output}}); err != nil {
				return err
			}
		}
	}
}
