package server

import (
	"context"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/sealing"
)

type webhooks struct {
	metadatav1.UnimplementedWebhookStoreServiceServer
	*Server
	keys sealing.Ring
}

// Webhooks returns the service that keeps tenants' webhooks, with their secrets under these keys.
func (s *Server) Webhooks(keys sealing.Ring) metadatav1.WebhookStoreServiceServer {
	return webhooks{Server: s, keys: keys}
}

func (w webhooks) StoreWebhook(ctx context.Context, request *metadatav1.StoreWebhookRequest) (*spindlev1.Webhook, error) {
	return forTenant(ctx, w.Server, request, "the tenant is gone", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.Webhook, error) {
		return w.store.Vault(w.keys).PutWebhook(ctx, tenant, request.GetWebhook())
	})
}

func (w webhooks) DescribeWebhooks(ctx context.Context, request *metadatav1.DescribeWebhooksRequest) (*spindlev1.ListWebhooksResponse, error) {
	return forTenant(ctx, w.Server, request, "", func(ctx context.Context, tenant uuid.UUID) (*spindlev1.ListWebhooksResponse, error) {
		described, err := w.store.Vault(w.keys).Webhooks(ctx, tenant)
		return &spindlev1.ListWebhooksResponse{Webhooks: described}, err
	})
}

func (w webhooks) RemoveWebhook(ctx context.Context, request *metadatav1.RemoveWebhookRequest) (*emptypb.Empty, error) {
	return forTenant(ctx, w.Server, request, "webhook "+request.GetName()+" not found", func(ctx context.Context, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, w.store.Vault(w.keys).DeleteWebhook(ctx, tenant, request.GetName())
	})
}

func (w webhooks) SignDelivery(ctx context.Context, request *metadatav1.SignDeliveryRequest) (*metadatav1.SignDeliveryResponse, error) {
	return forTenant(ctx, w.Server, request, "webhook "+request.GetName()+" not found", func(ctx context.Context, tenant uuid.UUID) (*metadatav1.SignDeliveryResponse, error) {
		return w.store.Vault(w.keys).SignDelivery(ctx, tenant, request.GetName(), request.GetContent())
	})
}
