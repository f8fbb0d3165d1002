package server

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (s skillStore) PutPlugin(ctx context.Context, request *metadatav1.PutPluginRequest) (*spindlev1.Plugin, error) {
	plugin := request.GetPlugin()
	if plugin.GetId() == "" || len(plugin.GetFiles()) == 0 {
		return nil, invalid(errors.New("a plugin needs an id and files"))
	}
	return forTenant(ctx, s.Server, request, "plugin "+plugin.GetId()+" not found", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Plugin, error) {
		return plugin, s.store.PutPlugin(ctx, tenant, plugin)
	})
}

func (s skillStore) GetPlugin(ctx context.Context, request *metadatav1.GetPluginRequest) (*spindlev1.Plugin, error) {
	return forTenant(ctx, s.Server, request, "plugin "+request.GetPluginId()+" not found", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Plugin, error) {
		return s.store.Plugin(ctx, tenant, request.GetPluginId())
	})
}

func (s skillStore) DeletePlugin(ctx context.Context, request *metadatav1.DeletePluginRequest) (*emptypb.Empty, error) {
	return forTenant(ctx, s.Server, request, "plugin "+request.GetPluginId()+" not found", func(ctx context.Context, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, s.store.DeletePlugin(ctx, tenant, request.GetPluginId())
	})
}
