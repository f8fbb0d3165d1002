package reports

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/api/caller"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
)

func (s *server) GetUsage(ctx context.Context, request *spindlev1.GetUsageRequest) (*spindlev1.TenantUsage, error) {
	tenant, err := caller.TenantNamed(ctx, s.Directory, request.GetTenant())
	if err == nil {
		err = s.Tenants.Meet(ctx, tenant)
	}
	if err != nil {
		return nil, err
	}
	usage, err := s.Store.Activity(ctx, tenant)
	if err != nil {
		return nil, err
	}
	allowance := s.Tenants.Allowance(tenant)
	usage.Quotas = &spindlev1.Quotas{Weight: 1, QueuedTurns: admission.QueuedTurns(allowance.GetQuotas())}
	proto.Merge(usage.GetQuotas(), allowance.GetQuotas())
	if usage.StorageBytes, err = s.Store.StoredBytes(ctx, tenant); err != nil {
		return nil, err
	}
	usage.Budget, err = s.standing(ctx, admission.TenantBudget(tenant, allowance))
	return usage, err
}

// GetThreadUsage shows the limit that a next turn would have, unless its project or its input lowers that.
func (s *server) GetThreadUsage(ctx context.Context, request *spindlev1.GetThreadUsageRequest) (*spindlev1.BudgetUsage, error) {
	key := caller.Thread(ctx, request.GetThreadId())
	stored, err := s.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	layered, err := s.Settings.Layered(ctx, settings.RequestFor(key.Tenant, s.Store.Blobs(key), stored))
	if err != nil {
		return nil, err
	}
	root := key.Root(stored.GetSubAgent())
	ofRoot, err := s.Store.Limits(ctx, root)
	if err != nil {
		return nil, err
	}
	return s.standing(ctx, admission.ThreadBudget(root, layered.GetLimits(), ofRoot))
}

func (s *server) standing(ctx context.Context, budget ledger.Budget) (*spindlev1.BudgetUsage, error) {
	balance, err := s.Store.Balance(ctx, budget)
	usage := &spindlev1.BudgetUsage{Limit: spend.Amount(budget.Limit).Proto(), Spent: balance.Spent.Proto(), Reserved: balance.Reserved.Proto()}
	if !balance.End.IsZero() {
		usage.StartTime, usage.EndTime = timestamppb.New(balance.Start), timestamppb.New(balance.End)
	}
	return usage, err
}
