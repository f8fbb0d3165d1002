package api

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spindle/spindle/internal/plugin"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// pluginService checks the plugins of the caller's tenant, and has the metadata service keep them.
type pluginService struct {
	spindlev1.UnimplementedPluginServiceServer
	*Config
}

// changed has this node's next turn see a change.
func (s *pluginService) changed(ctx context.Context) {
	tenant := auth.From(ctx).Tenant
	s.Executor.Library.Changed(tenant.String())
	s.Tenants.Recheck(ctx, tenant)
}

func (s *pluginService) InstallPlugin(ctx context.Context, request *spindlev1.InstallPluginRequest) (*spindlev1.Plugin, error) {
	loaded, err := plugin.Load(request)
	if err != nil {
		return nil, fault.Invalid("files", "%v", err)
	}
	defer s.changed(ctx)
	return forTenant(ctx, func(ctx context.Context, tenant string) (*spindlev1.Plugin, error) {
		return s.Skills.PutPlugin(ctx, &metadatav1.PutPluginRequest{TenantId: tenant, Plugin: loaded})
	})
}

func (s *pluginService) GetPlugin(ctx context.Context, request *spindlev1.GetPluginRequest) (*spindlev1.Plugin, error) {
	return forTenant(ctx, func(ctx context.Context, tenant string) (*spindlev1.Plugin, error) {
		return s.Skills.GetPlugin(ctx, &metadatav1.GetPluginRequest{TenantId: tenant, PluginId: request.GetPluginId()})
	})
}

func (s *pluginService) ListPlugins(ctx context.Context, _ *spindlev1.ListPluginsRequest) (*spindlev1.ListPluginsResponse, error) {
	return forTenant(ctx, func(ctx context.Context, tenant string) (*spindlev1.ListPluginsResponse, error) {
		listed, err := s.Skills.ListSkills(ctx, &metadatav1.ListSkillsRequest{TenantId: tenant})
		return &spindlev1.ListPluginsResponse{Plugins: listed.GetPlugins()}, err
	})
}

func (s *pluginService) UninstallPlugin(ctx context.Context, request *spindlev1.UninstallPluginRequest) (*emptypb.Empty, error) {
	defer s.changed(ctx)
	return forTenant(ctx, func(ctx context.Context, tenant string) (*emptypb.Empty, error) {
		return s.Skills.DeletePlugin(ctx, &metadatav1.DeletePluginRequest{TenantId: tenant, PluginId: request.GetPluginId()})
	})
}
