package reports

import (
	"cmp"
	"context"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/emptypb"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/api/paging"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/webhooks"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

// PutWebhook has no receipt, for the reasons that package secrets gives.
func (s *server) PutWebhook(ctx context.Context, request *spindlev1.PutWebhookRequest) (*spindlev1.Webhook, error) {
	spec := request.GetSpec()
	if err := s.Dispatcher.Check(ctx, spec.GetUrl(), auth.From(ctx).Allowance.GetPrivateHosts()); err != nil {
		return nil, fault.Invalid("spec.url", "%v", err)
	}
	if len(spec.GetEvents()) == 0 {
		spec.Events = webhooks.Types()
	}
	defer s.Tenants.Recheck(ctx, caller.Tenant(ctx))
	return s.Webhooks.StoreWebhook(ctx, &metadatav1.StoreWebhookRequest{TenantId: caller.TenantID(ctx), Webhook: request})
}

func (s *server) ListWebhooks(ctx context.Context, _ *spindlev1.ListWebhooksRequest) (*spindlev1.ListWebhooksResponse, error) {
	return s.Webhooks.DescribeWebhooks(ctx, &metadatav1.DescribeWebhooksRequest{TenantId: caller.TenantID(ctx)})
}

// laneOf fails unless the caller has such a webhook.
func (s *server) laneOf(ctx context.Context, name string) (store.Lane, error) {
	all, err := s.ListWebhooks(ctx, &spindlev1.ListWebhooksRequest{})
	if !slices.ContainsFunc(all.GetWebhooks(), func(webhook *spindlev1.Webhook) bool { return webhook.GetName() == name }) {
		return store.Lane{}, cmp.Or(err, fault.NotFound("webhook", name))
	}
	return store.Lane{Tenant: caller.Tenant(ctx), Webhook: name}, nil
}

func (s *server) DeleteWebhook(ctx context.Context, request *spindlev1.DeleteWebhookRequest) (*emptypb.Empty, error) {
	tenant := caller.Tenant(ctx)
	defer s.Tenants.Recheck(ctx, tenant)
	removed, err := s.Webhooks.RemoveWebhook(ctx, &metadatav1.RemoveWebhookRequest{TenantId: caller.TenantID(ctx), Name: request.GetName()})
	if err != nil {
		return nil, err
	}
	return removed, s.Store.EmptyLane(ctx, store.Lane{Tenant: tenant, Webhook: request.GetName()})
}

func (s *server) PingWebhook(ctx context.Context, request *spindlev1.PingWebhookRequest) (*spindlev1.WebhookDelivery, error) {
	return s.Dispatcher.Ping(ctx, store.Lane{Tenant: caller.Tenant(ctx), Webhook: request.GetName()})
}

func (s *server) ListWebhookDeliveries(ctx context.Context, request *spindlev1.ListWebhookDeliveriesRequest) (*spindlev1.ListWebhookDeliveriesResponse, error) {
	before, err := paging.ID(request, uuid.Max)
	if err != nil {
		return nil, err
	}
	lane, err := s.laneOf(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	found, err := s.Store.Deliveries(ctx, lane, before, paging.Size(request)+1)
	response := &spindlev1.ListWebhookDeliveriesResponse{}
	response.Deliveries, response.NextPageToken = paging.Cut(found, request, (*spindlev1.WebhookDelivery).GetEventId)
	return response, err
}

func (s *server) RetryWebhook(ctx context.Context, request *spindlev1.RetryWebhookRequest) (*spindlev1.RetryWebhookResponse, error) {
	lane, err := s.laneOf(ctx, request.GetName())
	if err != nil {
		return nil, err
	}
	count, err := s.Store.HastenDeliveries(ctx, lane)
	return &spindlev1.RetryWebhookResponse{Deliveries: count}, err
}
