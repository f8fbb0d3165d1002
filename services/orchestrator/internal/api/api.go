// Package api is the public API: gRPC, and REST/JSON and server-sent events from
// the same handlers, on one port. This package has the protocols, and the gate that every
// request passes. The handlers are in the packages below it, which services.go lists.
package api

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/spindle/spindle/internal/rpc"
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
	"github.com/spindle/spindle/services/orchestrator/internal/workspaces"
)

// Config is what the API stands on. Each service is given only its own part.
type Config struct {
	Store      *store.Store
	Sessions   *session.Registry
	Feeds      *feed.Hub
	Courier    *courier.Courier
	Dispatcher *dispatch.Dispatcher
	Workspaces workspaces.Keeper
	Extensions *extension.Registry
	Settings   *settings.Resolver
	Admission  *admission.Gate
	Audit      *audit.Log

	Sampler   *model.Client
	Executor  *sandbox.Client
	Roster    *roster.Roster
	Siblings  *siblings.Set
	Shares    *share.Client
	Metadata  grpc.ClientConnInterface
	Directory *auth.Directory
	Tenants   *tenants.Cache

	// Mesh guards the cluster's port.
	Mesh rpc.Mesh
	// Lease is the store's, and so about how long a takeover needs.
	Lease time.Duration
	// Stop has this node stop as it does on SIGTERM. It does not wait.
	Stop func()
	// Metrics are served to operators at /metrics. The API adds its own.
	Metrics *prometheus.Registry
	// Frontend, if set, returns the handler of "GET /", given a connection to this API.
	Frontend func(grpc.ClientConnInterface) http.Handler
	// TLS, if set, is required of every connection.
	TLS    *tls.Config
	Logger *slog.Logger
}
