package api

import (
	"context"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

var errOfSubAgent = fault.New(fault.KindConflict, "a sub-agent works in its root's environments, and so cannot be forked or reverted by itself")

func (s *threadService) ListSubAgents(ctx context.Context, request *spindlev1.ListSubAgentsRequest) (*spindlev1.ListSubAgentsResponse, error) {
	key := threadKey(ctx, request.GetThreadId())
	top, err := s.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	agents, err := s.Store.SubAgents(ctx, key.Root(top.GetSubAgent()), tree.Below(tree.PathOf(top.GetSubAgent())))
	return &spindlev1.ListSubAgentsResponse{Agents: agents}, err
}

func (s *clusterService) DeliverLetters(ctx context.Context, request *clusterv1.DeliverLettersRequest) (*clusterv1.DeliverLettersResponse, error) {
	if err := s.Courier.Deliver(ctx, siblings.KeyOf(request.GetThread())); err != nil {
		return nil, fault.New(fault.KindUnavailable, "%v", err)
	}
	return &clusterv1.DeliverLettersResponse{}, nil
}
