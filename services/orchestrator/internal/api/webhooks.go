package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/webhooks"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

// webhookService has no receipts, for the reasons of secretService.
type webhookService struct {
	spindlev1.UnimplementedWebhookServiceServer
	*Config
}

func (s *webhookService) PutWebhook(ctx context.Context, request *spindlev1.PutWebhookRequest) (*spindlev1.Webhook, error) {
	caller, spec := auth.From(ctx), request.GetSpec()
	if err := s.Dispatcher.Check(ctx, spec.GetUrl(), caller.Allowance.GetPrivateHosts()); err != nil {
		return nil, fault.Invalid("spec.url", "%v", err)
	}
	if len(spec.GetEvents()) == 0 {
		spec.Events = webhooks.Types()
	}
	defer s.Tenants.Recheck(ctx, caller.Tenant)
	return askMetadata(ctx, s.Dispatcher.Webhooks.StoreWebhook, &metadatav1.StoreWebhookRequest{TenantId: tenantID(ctx), Webhook: request})
}

func (s *webhookService) ListWebhooks(ctx context.Context, _ *spindlev1.ListWebhooksRequest) (*spindlev1.ListWebhooksResponse, error) {
	return askMetadata(ctx, s.Dispatcher.Webhooks.DescribeWebhooks, &metadatav1.DescribeWebhooksRequest{TenantId: tenantID(ctx)})
}

// laneOf fails unless the caller has such a webhook.
func (s *webhookService) laneOf(ctx context.Context, name string) (store.Lane, error) {
	all, err := s.ListWebhooks(ctx, &spindlev1.ListWebhooksRequest{})
	if !slices.ContainsFunc(all.GetWebhooks(), func(webhook *spindlev1.Webhook) bool { return webhook.GetName() == name }) {
		return store.Lane{}, cmp.Or(err, fault.NotFound("webhook", name))
	}
	return store.Lane{Tenant: auth.From(ctx).Tenant, Webhook: name}, nil
}

func (s *webhookService) DeleteWebhook(ctx context.Context, request *spindlev1.DeleteWebhookRequest) (*emptypb.Empty, error) {
	tenant := auth.From(ctx).Tenant
	defer s.Tenants.Recheck(ctx, tenant)
	removed, err := askMetadata(ctx, s.Dispatcher.Webhooks.RemoveWebhook, &metadatav1.RemoveWebhookRequest{TenantId: tenantID(ctx), Name: request.GetName()})
	if err != nil {
		return nil, err
	}
	return removed, s.Store.EmptyLane(ctx, store.Lane{Tenant: tenant, Webhook: request.GetName()})
}

func (s *webhookService) PingWebhook(ctx context.Context, request *spindlev1.PingWebhookRequest) (*spindlev1.WebhookDelivery, error) {
	return s.Dispatcher.Ping(ctx, store.Lane{Tenant: auth.From(ctx).Tenant, Webhook: request.GetName()})
}

func (s *webhookService) ListWebhookDeliveries(ctx context.Context, request *spindlev1.ListWebhookDeliveriesRequest) (*spindlev1.ListWebhookDeliveriesResponse, error) {
	before, err := uuid.Parse(cmp.Or(request.GetPageToken(), uuid.Max.String()))
	if err != nil {
		return nil, errPageToken
	}
	lane, err := s.laneOf(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	found, err := s.Store.Deliveries(ctx, lane, before, pageSize(request)+1)
	response := &spindlev1.ListWebhookDeliveriesResponse{}
	response.Deliveries, response.NextPageToken = cutPage(found, pageSize(request), (*spindlev1.WebhookDelivery).GetEventId)
	return response, err
}

func (s *webhookService) RetryWebhook(ctx context.Context, request *spindlev1.RetryWebhookRequest) (*spindlev1.RetryWebhookResponse, error) {
	lane, err := s.laneOf(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	count, err := s.Store.HastenDeliveries(ctx, lane)
	return &spindlev1.RetryWebhookResponse{Deliveries: count}, err
}
