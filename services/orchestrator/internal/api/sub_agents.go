package api

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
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
