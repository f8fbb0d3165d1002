package executor

import (
	"bytes"
	"context"
	"time"

	"google.golang.org/grpc"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	"github.com/spindle/spindle/services/executor/internal/thread"
)

// previewDelay gathers output into fewer events, and spares a quick command any at all.
const previewDelay = 10 * time.Millisecond

type processStream = grpc.ServerStreamingServer[executorv1.ProcessEvent]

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

// An archiveReader joins the pieces of an upload.
type archiveReader struct {
	stream executorv1.ExecutorService_CreateWorkspaceServer
	piece  []byte
	err    error
}

func (r *archiveReader) Read(buffer []byte) (int, error) {
	for len(r.piece) == 0 {
		if r.err != nil {
			return 0, r.err
		}
		var request *executorv1.CreateWorkspaceRequest
		request, r.err = r.stream.Recv()
		r.piece = request.GetArchive()
	}
	n := copy(buffer, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}

// An exportWriter sends each write as a message.
type exportWriter struct {
	stream executorv1.ExecutorService_ExportServer
}

func (w exportWriter) Write(data []byte) (int, error) {
	// A message may be read after Send has returned.
	if err := w.stream.Send(&executorv1.ExportResponse{Data: bytes.Clone(data)}); err != nil {
		return 0, err
	}
	return len(data), nil
}
