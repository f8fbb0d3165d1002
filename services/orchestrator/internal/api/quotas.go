package api

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func quotasOf(ctx context.Context) *spindlev1.Quotas { return auth.From(ctx).Allowance.GetQuotas() }

// countRequest spares what only operators can do, so that no quota keeps them from changing it.
func (s *server) countRequest(v visit, principal auth.Principal) error {
	if v.method.Role == spindlev1.AccessRole_ACCESS_ROLE_OPERATOR {
		return nil
	}
	lane := admission.LaneUsual
	switch v.request.(type) {
	case *spindlev1.InterruptTurnRequest, *spindlev1.AnswerQuestionRequest:
		lane = admission.LaneUrgent
	case *spindlev1.ListKeysRequest, *spindlev1.RevokeKeyRequest:
		lane = admission.LaneKeys
	}
	return s.Admission.CountRequest(principal.Tenant, principal.Allowance.GetQuotas(), lane)
}

// checkStorage refuses a request that the caller's tenant has no room to store.
func (c *Config) checkStorage(ctx context.Context, request proto.Message) error {
	if quotasOf(ctx).GetStorageBytes() == 0 {
		return nil
	}
	return c.Admission.AdmitBytes(ctx, auth.From(ctx).Tenant, quotasOf(ctx), proto.Size(request))
}

// makeRoom holds a request, whose input may be nil, to its tenant's storage, pause and queue. Call done once the input is in the log.
func (c *Config) makeRoom(ctx context.Context, key thread.Key, request proto.Message, input *spindlev1.Input) (done func(), _ error) {
	if err := c.checkStorage(ctx, request); err != nil || input == nil {
		return func() {}, err
	}
	if err := admission.RefuseIfPaused(c.Tenants.Known(key.Tenant)); err != nil {
		return func() {}, err
	}
	return c.Admission.AdmitInput(ctx, key, quotasOf(ctx))
}

// shareService lets other orchestrators reach this one while it is their arbiter.
type shareService struct {
	clusterv1.UnimplementedShareServiceServer
	shares *share.Client
	// serving ends when the node stops.
	serving context.Context
}

func (s *shareService) Share(stream grpc.BidiStreamingServer[clusterv1.ShareRequest, clusterv1.ShareResponse]) error {
	return s.shares.Serve(s.serving, stream)
}
