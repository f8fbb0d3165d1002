package nodes

import (
	"context"

	"github.com/google/uuid"
	"google.golang.org/grpc"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *server) Announce(_ context.Context, request *clusterv1.AnnounceRequest) (*clusterv1.AnnounceResponse, error) {
	if err := s.Roster.Announce(request.GetMember(), request.GetVersion()); err != nil {
		return nil, fault.Invalid("member", "%v", err)
	}
	return &clusterv1.AnnounceResponse{Drain: s.Roster.Drains(uuid.MustParse(request.GetMember().GetId()))}, nil
}

func (s *server) Tail(request *clusterv1.TailRequest, stream grpc.ServerStreamingServer[clusterv1.TailResponse]) error {
	return s.Feeds.Tail(stream.Context(), siblings.KeyOf(request.GetThread()), stream.Send)
}

func (s *server) WatchLoads(_ *clusterv1.WatchLoadsRequest, stream grpc.ServerStreamingServer[clusterv1.WatchLoadsResponse]) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	defer context.AfterFunc(s.Serving, cancel)()
	return s.Feeds.Loads(ctx, func(key thread.Key) error {
		return stream.Send(&clusterv1.WatchLoadsResponse{Thread: siblings.Name(key)})
	})
}

func (s *server) DeliverLetters(ctx context.Context, request *clusterv1.DeliverLettersRequest) (*clusterv1.DeliverLettersResponse, error) {
	if err := s.Courier.Deliver(ctx, siblings.KeyOf(request.GetThread())); err != nil {
		return nil, fault.New(fault.KindUnavailable, "%v", err)
	}
	return &clusterv1.DeliverLettersResponse{}, nil
}

func (s *server) Leave(_ context.Context, request *clusterv1.LeaveRequest) (*clusterv1.LeaveResponse, error) {
	if request.GetNodeId() != s.Store.Node().String() {
		return nil, fault.NotFound("node", request.GetNodeId())
	}
	s.Stop()
	return &clusterv1.LeaveResponse{}, nil
}

// Share lets another orchestrator reach this one while it is their arbiter.
func (s *server) Share(stream grpc.BidiStreamingServer[clusterv1.ShareRequest, clusterv1.ShareResponse]) error {
	return s.Shares.Serve(s.Serving, stream)
}
