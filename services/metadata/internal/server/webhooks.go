package server

import (
	"context"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/sealing"
	"github.com/spindle/spindle/services/metadata/internal/store"
)

type webhooks struct {
	metadatav1.UnimplementedWebhookStoreServiceServer
	server *Server
	keys   sealing.Ring
}

// Webhooks returns the service that keeps tenants' webhooks, with their secrets under these keys.
func (s *Server) Webhooks(keys sealing.Ring) metadatav1.WebhookStoreServiceServer {
	return &webhooks{server: s, keys: keys}
}

func onWebhooks[T any](ctx context.Context, w *webhooks, tenantID, notFound string, query func(context.Context, store.Vault, uuid.UUID) (*T, error)) (*T, error) {
	tenant, err := store.ParseID("tenant_id", tenantID)
	if err != nil {
		return nil, invalid(err)
	}
	return read(ctx, w.server, notFound, func(ctx context.Context) (*T, error) { return query(ctx, w.server.store.Vault(w.keys), tenant) })
}

func (w *webhooks) StoreWebhook(ctx context.Context, request *metadatav1.StoreWebhookRequest) (*spindlev1.Webhook, error) {
	return onWebhooks(ctx, w, request.GetTenantId(), "the tenant is gone", func(ctx context.Context, in store.Vault, tenant uuid.UUID) (*spindlev1.Webhook, error) {
		return in.PutWebhook(ctx, tenant, request.GetWebhook())
	})
}

func (w *webhooks) DescribeWebhooks(ctx context.Context, request *metadatav1.DescribeWebhooksRequest) (*spindlev1.ListWebhooksResponse, error) {
	return onWebhooks(ctx, w, request.GetTenantId(), "", func(ctx context.Context, in store.Vault, tenant uuid.UUID) (*spindlev1.ListWebhooksResponse, error) {
		described, err := in.Webhooks(ctx, tenant)
		return &spindlev1.ListWebhooksResponse{Webhooks: described}, err
	})
}

func (w *webhooks) RemoveWebhook(ctx context.Context, request *metadatav1.RemoveWebhookRequest) (*emptypb.Empty, error) {
	return onWebhooks(ctx, w, request.GetTenantId(), "webhook "+request.GetName()+" not found", func(ctx context.Context, in store.Vault, tenant uuid.UUID) (*emptypb.Empty, error) {
		return &emptypb.Empty{}, in.DeleteWebhook(ctx, tenant, request.GetName())
	})
}

func (w *webhooks) SignDelivery(ctx context.Context, request *metadatav1.SignDeliveryRequest) (*metadatav1.SignDeliveryResponse, error) {
	return onWebhooks(ctx, w, request.GetTenantId(), "webhook "+request.GetName()+" not found", func(ctx context.Context, in store.Vault, tenant uuid.UUID) (*metadatav1.SignDeliveryResponse, error) {
		return in.SignDelivery(ctx, tenant, request.GetName(), request.GetContent())
	})
}
