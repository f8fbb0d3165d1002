package dispatch

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/tree"
)

const turnsPerLook = 16

// address completes an event, and moves it to the lanes of the webhooks that take it, which it names.
func (d *Dispatcher) address(ctx context.Context, delivery store.Delivery) (takers []string, _ error) {
	listed, err := d.Webhooks.DescribeWebhooks(ctx, &metadatav1.DescribeWebhooksRequest{TenantId: delivery.Tenant.String()}, grpc.WaitForReady(true))
	if err != nil {
		return nil, err
	}
	for _, webhook := range listed.GetWebhooks() {
		if takes(webhook.GetSpec(), delivery.Event) {
			takers = append(takers, webhook.GetName())
		}
	}
	if data := delivery.Event.GetData(); len(takers) > 0 && data.GetTurn() != nil {
		below, err := d.spentBelow(ctx, delivery.Tenant, data)
		if err != nil {
			return nil, err
		}
		data.SpendWithSubAgents = below.Plus(spend.FromProto(data.GetTurn().GetSpend())).Proto()
	}
	return takers, d.Store.MoveDelivery(ctx, delivery, takers...)
}

func takes(spec *spindlev1.WebhookSpec, event *spindlev1.WebhookEvent) bool {
	for name, wanted := range spec.GetLabels() {
		if value, has := event.GetData().GetLabels()[name]; !has || value != wanted {
			return false
		}
	}
	return slices.Contains(spec.GetEvents(), event.GetType())
}

// spentBelow sums the turns that the agents below a thread began during one of its own.
func (d *Dispatcher) spentBelow(ctx context.Context, tenant uuid.UUID, data *spindlev1.WebhookData) (sum spend.Amount, _ error) {
	if data.GetTurn().GetStartTime() == nil { // It was withdrawn from the queue.
		return sum, nil
	}
	root := thread.Key{Tenant: tenant, ID: uuid.MustParse(data.GetThreadId())}.Root(data.GetSubAgent())
	agents, err := d.Store.SubAgents(ctx, root, tree.Below(tree.PathOf(data.GetSubAgent())))
	for _, agent := range agents {
		spent, err := d.spentDuring(ctx, root.Relative(agent.GetThreadId()), data.GetTurn())
		if err != nil && !fault.Is(err, fault.KindNotFound) {
			return sum, err
		}
		sum = sum.Plus(spent)
	}
	return sum, err
}

func (d *Dispatcher) spentDuring(ctx context.Context, agent thread.Key, outer *spindlev1.Turn) (sum spend.Amount, _ error) {
	for page := (store.Page{Size: turnsPerLook, NewestFirst: true}); ; {
		turns, next, err := d.Store.Turns(ctx, agent, page)
		for _, turn := range turns {
			if began := turn.GetCreateTime().AsTime(); began.Before(outer.GetStartTime().AsTime()) {
				return sum, nil
			} else if !began.After(outer.GetEndTime().AsTime()) {
				sum = sum.Plus(spend.FromProto(turn.GetSpend()))
			}
		}
		if page.Cursor = next; err != nil || next == 0 {
			return sum, err
		}
	}
}
