package tools

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spindle/spindle/internal/plugin"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// changed has this node's next turn see a change.
func (s *server) changed(ctx context.Context) {
	tenant := caller.Tenant(ctx)
	s.Library.Changed(tenant.String())
	s.Tenants.Recheck(ctx, tenant)
}

func (s *server) InstallPlugin(ctx context.Context, request *spindlev1.InstallPluginRequest) (*spindlev1.Plugin, error) {
	loaded, err := plugin.Load(request)
	if err != nil {
		return nil, fault.Invalid("files", "%v", err)
	}
	defer s.changed(ctx)
	return s.Shelf.PutPlugin(ctx, &metadatav1.PutPluginRequest{TenantId: caller.TenantID(ctx), Plugin: loaded})
}

func (s *server) GetPlugin(ctx context.Context, request *spindlev1.GetPluginRequest) (*spindlev1.Plugin, error) {
	return s.Shelf.GetPlugin(ctx, &metadatav1.GetPluginRequest{TenantId: caller.TenantID(ctx), PluginId: request.GetPluginId()})
}

func (s *server) ListPlugins(ctx context.Context, _ *spindlev1.ListPluginsRequest) (*spindlev1.ListPluginsResponse, error) {
	listed, err := s.Shelf.ListSkills(ctx, &metadatav1.ListSkillsRequest{TenantId: caller.TenantID(ctx)})
	return &spindlev1.ListPluginsResponse{Plugins: listed.GetPlugins()}, err
}

func (s *server) UninstallPlugin(ctx context.Context, request *spindlev1.UninstallPluginRequest) (*emptypb.Empty, error) {
	defer s.changed(ctx)
	return s.Shelf.DeletePlugin(ctx, &metadatav1.DeletePluginRequest{TenantId: caller.TenantID(ctx), PluginId: request.GetPluginId()})
}
