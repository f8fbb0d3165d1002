package api

import (
	"context"

	"github.com/google/uuid"
	"google.golang.org/grpc"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// clusterService answers the other services. The service token vouches for them, so they name tenants themselves.
type clusterService struct {
	clusterv1.UnimplementedClusterServiceServer
	*Config
	// serving ends when the node stops.
	serving context.Context
}

func (s *clusterService) Announce(_ context.Context, request *clusterv1.AnnounceRequest) (*clusterv1.AnnounceResponse, error) {
	if err := s.Roster.Announce(request.GetMember(), request.GetVersion()); err != nil {
		return nil, fault.Invalid("member", "%v", err)
	}
	return &clusterv1.AnnounceResponse{Drain: s.Roster.Drains(uuid.MustParse(request.GetMember().GetId()))}, nil
}

func (s *clusterService) Tail(request *clusterv1.TailRequest, stream grpc.ServerStreamingServer[clusterv1.TailResponse]) error {
	return s.Feeds.Tail(stream.Context(), siblings.KeyOf(request.GetThread()), stream.Send)
}

func (s *clusterService) WatchLoads(_ *clusterv1.WatchLoadsRequest, stream grpc.ServerStreamingServer[clusterv1.WatchLoadsResponse]) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(s.serving, cancel)()
	return s.Feeds.Loads(ctx, func(key thread.Key) error {
		return stream.Send(&clusterv1.WatchLoadsResponse{Thread: siblings.Name(key)})
	})
}
