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
	stored, err := s.Store.Thread(ctx, key)
	if err != nil {
		return nil, err
	}
	limits, err := s.Settings.Limits(ctx, settings.Request{Tenant: key.Tenant, Blobs: s.Store.Blobs(key), Agent: stored.GetAgent(), Thread: stored.GetSettings()})
	if err != nil {
		return nil, err
	}
	return s.standing(ctx, admission.ThreadBudget(key, limits))
}

func (s *usageService) standing(ctx context.Context, budget ledger.Budget) (*spindlev1.BudgetUsage, error) {
	balance, err := s.Store.Balance(ctx, budget)
	usage := &spindlev1.BudgetUsage{Limit: spend.Amount(budget.Limit).Proto(), Spent: balance.Spent.Proto(), Reserved: balance.Reserved.Proto()}
	if !balance.End.IsZero() {
		usage.StartTime, usage.EndTime = timestamppb.New(balance.Start), timestamppb.New(balance.End)
	}
	return usage, err
}
