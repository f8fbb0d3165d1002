// Package reports serves what has happened in a tenant: its facts, statistics, usage and audit log, and the webhooks that tell of it.
package reports

import (
	"google.golang.org/grpc"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/dispatch"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
)

// Service is what the handlers stand on.
type Service struct {
	Store      *store.Store
	Settings   *settings.Resolver
	Tenants    *tenants.Cache
	Directory  *auth.Directory
	Audit      *audit.Log
	Dispatcher *dispatch.Dispatcher
	Webhooks   metadatav1.WebhookStoreServiceClient
	// Stats is Facts without hedging, which would repeat every long query.
	Facts, Stats metadatav1.MetadataServiceClient
}

type server struct {
	Service
	spindlev1.UnimplementedFactServiceServer
	spindlev1.UnimplementedStatsServiceServer
	spindlev1.UnimplementedUsageServiceServer
	spindlev1.UnimplementedAuditServiceServer
	spindlev1.UnimplementedWebhookServiceServer
}

// Register adds the handlers to a server.
func (s Service) Register(on grpc.ServiceRegistrar) {
	handlers := &server{Service: s}
	spindlev1.RegisterFactServiceServer(on, handlers)
	spindlev1.RegisterStatsServiceServer(on, handlers)
	spindlev1.RegisterUsageServiceServer(on, handlers)
	spindlev1.RegisterAuditServiceServer(on, handlers)
	spindlev1.RegisterWebhookServiceServer(on, handlers)
}
