// Package nodes serves the cluster: what operators ask about its nodes, and what those ask of each other.
package nodes

import (
	"context"
	"time"

	"google.golang.org/grpc"

	clusterv1 "github.com/spindle/spindle/proto/spindle/cluster/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/courier"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

// Service is what the handlers stand on.
type Service struct {
	Store     *store.Store
	Roster    *roster.Roster
	Siblings  *siblings.Set
	Shares    *share.Client
	Feeds     *feed.Hub
	Courier   *courier.Courier
	Directory *auth.Directory
	Receipts  *once.Receipts
	// Lease is the store's.
	Lease time.Duration
	// Stop has this node stop as it does on SIGTERM, and does not wait. Serving ends once it stops.
	Stop    func()
	Serving context.Context
}

type server struct {
	Service
	spindlev1.UnimplementedMemberServiceServer
	spindlev1.UnimplementedStuckTurnServiceServer
	clusterv1.UnimplementedClusterServiceServer
	clusterv1.UnimplementedShareServiceServer
}

// Register adds the handlers for operators to the public server, and those for other services to the cluster's.
// There the service token vouches for a caller, who therefore names tenants itself.
func (s Service) Register(public, cluster grpc.ServiceRegistrar) {
	handlers := &server{Service: s}
	spindlev1.RegisterMemberServiceServer(public, handlers)
	spindlev1.RegisterStuckTurnServiceServer(public, handlers)
	clusterv1.RegisterClusterServiceServer(cluster, handlers)
	clusterv1.RegisterShareServiceServer(cluster, handlers)
}
