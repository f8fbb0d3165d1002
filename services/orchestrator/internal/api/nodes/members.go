package nodes

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func (s *server) ListMembers(ctx context.Context, _ *spindlev1.ListMembersRequest) (_ *spindlev1.ListMembersResponse, err error) {
	response := &spindlev1.ListMembersResponse{}
	for _, m := range append(s.Roster.Members(spindlev1.MemberRole_MEMBER_ROLE_SAMPLER), s.Roster.Members(spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR)...) {
		response.Members = append(response.Members, m.Member)
		if !m.Reachable && m.Life.Err() == nil {
			response.Unreachable = append(response.Unreachable, m.GetId())
		}
	}
	response.Orchestrators, err = s.Store.Orchestrators(ctx)
	return response, err
}

func (s *server) DrainMember(ctx context.Context, request *spindlev1.DrainMemberRequest) (*emptypb.Empty, error) {
	id := uuid.MustParse(request.GetMemberId())
	var dismissed *spindlev1.Member
	response, err := once.Elsewhere(ctx, s.Receipts, request, func(*thread.Receipt) (_ *emptypb.Empty, err error) {
		found, err := s.Roster.SetDrain(ctx, id, true)
		if err == nil && !found {
			dismissed, err = s.spareOrchestrator(ctx, id)
		}
		if err == nil && dismissed != nil && id != s.Store.Node() {
			err = s.dismiss(ctx, dismissed)
		}
		return &emptypb.Empty{}, err
	})
	if err == nil && dismissed != nil && id == s.Store.Node() {
		s.Stop() // Only now is there a receipt for a caller who misses the answer.
	}
	return response, err
}

// spareOrchestrator returns a live one, unless it is the last.
func (s *server) spareOrchestrator(ctx context.Context, id uuid.UUID) (*spindlev1.Member, error) {
	live, err := s.Store.Orchestrators(ctx)
	live = slices.DeleteFunc(live, func(m *spindlev1.Member) bool { return m.GetState() != spindlev1.MemberState_MEMBER_STATE_SERVING })
	switch i := slices.IndexFunc(live, func(m *spindlev1.Member) bool { return m.GetId() == id.String() }); {
	case err != nil:
		return nil, err
	case i < 0:
		return nil, fault.NotFound("running node", id)
	case len(live) == 1:
		return nil, fault.New(fault.KindConflict, "it is the only orchestrator, so none could take its turns: start another first, or stop it with SIGTERM")
	default:
		return live[i], nil
	}
}

func (s *server) dismiss(ctx context.Context, orchestrator *spindlev1.Member) error {
	ctx, cancel := context.WithTimeout(ctx, s.Lease)
	defer cancel()
	conn, err := s.Siblings.Conn(orchestrator.GetAddress())
	if err == nil {
		_, err = clusterv1.NewClusterServiceClient(conn).Leave(ctx, &clusterv1.LeaveRequest{NodeId: orchestrator.GetId()})
	}
	if err != nil {
		return fault.New(fault.KindUnavailable, "the orchestrator at %s did not take the request: %s", orchestrator.GetAddress(), status.Convert(err).Message())
	}
	return nil
}

func (s *server) ResumeMember(ctx context.Context, request *spindlev1.ResumeMemberRequest) (*emptypb.Empty, error) {
	return once.Elsewhere(ctx, s.Receipts, request, func(*thread.Receipt) (*emptypb.Empty, error) {
		found, err := s.Roster.SetDrain(ctx, uuid.MustParse(request.GetMemberId()), false)
		if err == nil && !found {
			err = fault.NotFound("sampler or executor", request.GetMemberId())
		}
		return &emptypb.Empty{}, err
	})
}
