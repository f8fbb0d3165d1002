package server

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

func (s *skillStore) PutPlugin(ctx context.Context, request *metadatav1.PutPluginRequest) (*spindlev1.Plugin, error) {
	plugin := request.GetPlugin()
	if plugin.GetId() == "" || len(plugin.GetFiles()) == 0 {
		return nil, invalid(errors.New("a plugin needs an id and files"))
	}
	return onShelf(ctx, s, request.GetTenantId(), "plugin "+plugin.GetId(), func(ctx context.Context, in *store.Store, tenant uuid.UUID) (*spindlev1.Plugin, error) {
		return plugin, in.PutPlugin(ctx, tenant, plugin)
	})
}

func (s *skillStore) GetPlugin(ctx context.Context, request *metadatav1.GetPluginRequest) (*spindlev1.Plugin, error) {
	return onShelf(ctx, s, request.GetTenantId(), "plugin "+request.GetPluginId(), func(ctx context.Context, in *store.Store, tenant uuid.UUID) (*spindlev1.Plugin, error) {
		return in.Plugin(ctx, tenant, request.GetPluginId())
	})
}

func (s *skillStore) DeletePlugin(ctx context.Context, request *metadatav1.DeletePluginRequest) (*emptypb.Empty, error) {
	return onShelf(ctx, s, request.GetTenantId(), "plugin "+request.GetPluginId(), func(ctx context.Context, in *store.Store, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, in.DeletePlugin(ctx, tenant, request.GetPluginId())
	})
}
