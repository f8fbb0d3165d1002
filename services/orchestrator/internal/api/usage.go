package api

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/ledger"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/spend"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

type usageService struct {
	spindlev1.UnimplementedUsageServiceServer
	*Config
}

func (s *usageService) GetUsage(ctx context.Context, request *spindlev1.GetUsageRequest) (*spindlev1.TenantUsage, error) {
	tenant, err := s.tenantNamed(ctx, request.GetTenant())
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
func (s *usageService) GetThreadUsage(ctx context.Context, request *spindlev1.GetThreadUsageRequest) (*spindlev1.BudgetUsage, error) {
	key := threadKey(ctx, request.GetThreadId())
	stored, layered, err := s.withSettings(ctx, key)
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

// withSettings returns a thread, and what its layers come to without a project's or a turn's.
func (c *Config) withSettings(ctx context.Context, key thread.Key) (stored *spindlev1.Thread, layered *spindlev1.Settings, err error) {
	if stored, err = c.Store.Thread(ctx, key); err != nil {
		return nil, nil, err
	}
	layered, err = c.Settings.Layered(ctx, settings.Request{Tenant: key.Tenant, Blobs: c.Store.Blobs(key), Agent: stored.GetAgent(), Thread: stored.GetSettings()})
	return stored, layered, err
}

func (s *usageService) standing(ctx context.Context, budget ledger.Budget) (*spindlev1.BudgetUsage, error) {
	balance, err := s.Store.Balance(ctx, budget)
	usage := &spindlev1.BudgetUsage{Limit: spend.Amount(budget.Limit).Proto(), Spent: balance.Spent.Proto(), Reserved: balance.Reserved.Proto()}
	if !balance.End.IsZero() {
		usage.StartTime, usage.EndTime = timestamppb.New(balance.Start), timestamppb.New(balance.End)
	}
	return usage, err
}
