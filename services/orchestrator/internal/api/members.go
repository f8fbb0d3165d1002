package api

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
)

type memberService struct {
	spindlev1.UnimplementedMemberServiceServer
	roster *roster.Roster
}

func (s *memberService) ListMembers(context.Context, *spindlev1.ListMembersRequest) (*spindlev1.ListMembersResponse, error) {
	response := &spindlev1.ListMembersResponse{}
	for _, m := range append(s.roster.Members(spindlev1.MemberRole_MEMBER_ROLE_SAMPLER), s.roster.Members(spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR)...) {
		response.Members = append(response.Members, m.Member)
		if !m.Reachable && m.Life.Err() == nil {
			response.Unreachable = append(response.Unreachable, m.GetId())
		}
	}
	return response, nil
}
