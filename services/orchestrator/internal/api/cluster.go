package api

import (
	"context"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// clusterService answers the other services. The service token vouches for them, so they name tenants themselves.
type clusterService struct {
	clusterv1.UnimplementedClusterServiceServer
	*Config
}

func (s *clusterService) Announce(_ context.Context, request *clusterv1.AnnounceRequest) (*clusterv1.AnnounceResponse, error) {
	if err := s.Roster.Announce(request.GetMember(), request.GetVersion()); err != nil {
		return nil, fault.Invalid("member", "%v", err)
	}
	return &clusterv1.AnnounceResponse{}, nil
}
