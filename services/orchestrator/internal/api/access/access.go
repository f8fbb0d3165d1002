// Package access serves who may call: tenants, their keys, and the issuers of tokens. The metadata service keeps them all.
package access

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// Service is what the handlers stand on.
type Service struct {
	// Records has the tenants, keys and issuers, of which Directory is this node's copy.
	Records   metadatav1.DirectoryServiceClient
	Directory *auth.Directory
	Tenants   *tenants.Cache
	Receipts  *once.Receipts
}

type server struct {
	Service
	spindlev1.UnimplementedTenantServiceServer
	spindlev1.UnimplementedKeyServiceServer
	spindlev1.UnimplementedIdentityServiceServer
	spindlev1.UnimplementedIssuerServiceServer
}

// Register adds the handlers to a server.
func (s Service) Register(on grpc.ServiceRegistrar) {
	handlers := &server{Service: s}
	spindlev1.RegisterTenantServiceServer(on, handlers)
	spindlev1.RegisterKeyServiceServer(on, handlers)
	spindlev1.RegisterIdentityServiceServer(on, handlers)
	spindlev1.RegisterIssuerServiceServer(on, handlers)
}

// changeAccess makes a change that can take someone's access away. It holds on this node when it is answered.
func changeAccess[Response proto.Message](ctx context.Context, s *server, request once.Request, apply func() (Response, error)) (Response, error) {
	response, err := once.Elsewhere(ctx, s.Receipts, request, func(*thread.Receipt) (Response, error) { return apply() })
	if err == nil {
		_ = s.Directory.Refresh(ctx) // The change is made, and the next news will have it.
	}
	return response, err
}
