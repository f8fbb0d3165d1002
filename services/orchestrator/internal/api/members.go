package api

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
)

type memberService struct {
	spindlev1.UnimplementedMemberServiceServer
	roster *roster.Roster
}

func (s *memberService) ListMembers(ctx context.Context, _ *spindlev1.ListMembersRequest) (*spindlev1.ListMembersResponse, error) {
	if !auth.From(ctx).Operator {
		return nil, fault.New(fault.KindForbidden, "listing members needs an operator's key")
	}
	response := &spindlev1.ListMembersResponse{}
	for _, m := range append(s.roster.Members(spindlev1.MemberRole_MEMBER_ROLE_SAMPLER), s.roster.Members(spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR)...) {
		response.Members = append(response.Members, m.Member)
		if !m.Reachable && m.Life.Err() == nil {
			response.Unreachable = append(response.Unreachable, m.GetId())
		}
	}
	return response, nil
}
