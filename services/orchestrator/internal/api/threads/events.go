package threads

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
)

func (s *server) FollowEvents(request *spindlev1.FollowEventsRequest, stream grpc.ServerStreamingServer[spindlev1.FollowEventsResponse]) error {
	ctx := stream.Context()
	reader, err := s.Feeds.Follow(ctx, caller.Thread(ctx, request.GetThreadId()), request.GetAfter())
	if err != nil {
		return err
	}
	defer reader.Close()
	// The headers tell the client that nothing from now on can be missed.
	if err := stream.SendHeader(metadata.MD{}); err != nil {
		return err
	}
	for !request.GetUntilIdle() || !reader.Idle() {
		events, err := reader.Next(ctx)
		if err == nil && len(events) > 0 {
			err = stream.Send(&spindlev1.FollowEventsResponse{Events: events})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *server) GetBlob(ctx context.Context, request *spindlev1.GetBlobRequest) (*spindlev1.Blob, error) {
	key, err := s.existing(ctx, request.GetThreadId())
	if err != nil {
		return nil, err
	}
	data, err := s.Store.Blobs(key).Get(ctx, request.GetSha256())
	return &spindlev1.Blob{Data: data}, err
}
