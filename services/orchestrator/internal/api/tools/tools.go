// Package tools serves what tenants add to their agents: hooks, MCP servers, skills and plugins.
package tools

import (
	"google.golang.org/grpc"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/inspect"
	"github.com/spindle/spindle/services/orchestrator/internal/api/once"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/session"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/tenants"
)

// Service is what the handlers stand on.
type Service struct {
	Store     *store.Store
	Sessions  *session.Registry
	Settings  *settings.Resolver
	Tenants   *tenants.Cache
	Inspector inspect.Inspector
	Receipts  *once.Receipts
	Vault     metadatav1.VaultServiceClient
	// Shelf keeps skills and plugins, and Library is this node's copy.
	Shelf   metadatav1.SkillStoreServiceClient
	Library *library.Library
}

type server struct {
	Service
	spindlev1.UnimplementedHookServiceServer
	spindlev1.UnimplementedMcpServiceServer
	spindlev1.UnimplementedSkillServiceServer
	spindlev1.UnimplementedPluginServiceServer
}

// Register adds the handlers to a server.
func (s Service) Register(on grpc.ServiceRegistrar) {
	handlers := &server{Service: s}
	spindlev1.RegisterHookServiceServer(on, handlers)
	spindlev1.RegisterMcpServiceServer(on, handlers)
	spindlev1.RegisterSkillServiceServer(on, handlers)
	spindlev1.RegisterPluginServiceServer(on, handlers)
}
