package access

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const maxIssuerBytes = 256 << 10

// PutIssuer does not ask a provider that it knows, so that access can be taken away while that is down.
func (s *server) PutIssuer(ctx context.Context, request *spindlev1.PutIssuerRequest) (*spindlev1.Issuer, error) {
	if proto.Size(request.GetSpec()) > maxIssuerBytes {
		return nil, fault.Invalid("spec", "it may have at most %d KiB", maxIssuerBytes>>10)
	}
	return changeAccess(ctx, s, request, func() (*spindlev1.Issuer, error) {
		url := request.GetSpec().GetUrl()
		if known, _ := s.GetIssuer(ctx, &spindlev1.GetIssuerRequest{Name: request.GetName()}); known.GetSpec().GetUrl() != url {
			if err := s.Directory.TryIssuer(ctx, url); err != nil {
				return nil, fault.Invalid("spec.url", "%v", err)
			}
		}
		return s.Records.PutIssuer(ctx, request)
	})
}

func (s *server) ListIssuers(ctx context.Context, request *spindlev1.ListIssuersRequest) (*spindlev1.ListIssuersResponse, error) {
	return s.Records.ListIssuers(ctx, request)
}

func (s *server) GetIssuer(ctx context.Context, request *spindlev1.GetIssuerRequest) (*spindlev1.Issuer, error) {
	all, err := s.ListIssuers(ctx, &spindlev1.ListIssuersRequest{})
	if i := slices.IndexFunc(all.GetIssuers(), func(issuer *spindlev1.Issuer) bool { return issuer.GetName() == request.GetName() }); i >= 0 {
		return all.GetIssuers()[i], nil
	}
	return nil, cmp.Or(err, fault.NotFound("issuer", request.GetName()))
}

func (s *server) DeleteIssuer(ctx context.Context, request *spindlev1.DeleteIssuerRequest) (*emptypb.Empty, error) {
	return changeAccess(ctx, s, request, func() (*emptypb.Empty, error) {
		if _, err := s.GetIssuer(ctx, &spindlev1.GetIssuerRequest{Name: request.GetName()}); err != nil {
			return nil, err
		}
		return s.Records.DeleteIssuer(ctx, request)
	})
}
