// Package api is the public API: gRPC, and REST/JSON and server-sent events from
// the same handlers, on one port. Handlers check and translate; the decisions
// are package thread's.
package api

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/rpc"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/audit"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/courier"
	"github.com/spindle/spindle/services/orchestrator/internal/dispatch"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/feed"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/roster"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/siblings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/workspaces"
)

// Config is what the API stands on.
type Config struct {
	Store      *store.Store
	Sessions   *session.Registry
	Courier    *courier.Courier
	Dispatcher *dispatch.Dispatcher
	Feeds      *feed.Hub
	Workspaces workspaces.Keeper
	Extensions *extension.Registry
	Sampler    *model.Client
	Executor   *sandbox.Client
	Roster     *roster.Roster
	Metadata   metadatav1.MetadataServiceClient
	// Stats is Metadata without hedging, which would repeat every long query.
	Stats    metadatav1.MetadataServiceClient
	Skills   metadatav1.SkillStoreServiceClient
	Vault    metadatav1.VaultServiceClient
	Siblings *siblings.Set
	// Records has the tenants, keys and issuers, of which Directory is this node's copy.
	Records   metadatav1.DirectoryServiceClient
	Directory *auth.Directory
	Audit     *audit.Log
	// Mesh guards the cluster's port.
	Mesh      rpc.Mesh
	Settings  *settings.Resolver
	Tenants   *tenants.Cache
	Admission *admission.Gate
	Shares    *share.Client
	// Lease is the store's, and so about how long a takeover needs.
	Lease time.Duration
	// Leave has this node stop as it does on SIGTERM. It does not wait.
	Leave func()
	// Metrics are served to operators at /metrics. The API adds its own.
	Metrics *prometheus.Registry
	// Frontend, if set, returns the handler of "GET /", given a connection to this API.
	Frontend func(grpc.ClientConnInterface) http.Handler
	// TLS, if set, is required of every connection.
	TLS    *tls.Config
	Logger *slog.Logger
}

// threadKey takes an id that has been validated.
func threadKey(ctx context.Context, id string) thread.Key {
	return thread.Key{Tenant: auth.From(ctx).Tenant, ID: uuid.MustParse(id)}
}

// optionalID parses an id that is empty or has been validated.
func optionalID(id string) uuid.NullUUID {
	parsed, err := uuid.Parse(id)
	return uuid.NullUUID{UUID: parsed, Valid: err == nil}
}
