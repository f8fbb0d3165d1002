package store

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// PutConfiguration gives a tenant a policy. If it has that one already, nothing changes, whatever was expected.
func (s *Store) PutConfiguration(ctx context.Context, tenant uuid.UUID, policy *spindlev1.Policy, expected *int64) (*spindlev1.TenantConfiguration, error) {
	return transact(ctx, s, func(queries *db.Queries) (*spindlev1.TenantConfiguration, error) {
		return reconfigure(ctx, queries, tenant, expected, func(c *spindlev1.TenantConfiguration) { c.Policy = cmp.Or(policy, &spindlev1.Policy{}) })
	})
}

// reconfigure raises a configuration's version if `change` makes a difference. It needs a transaction.
func reconfigure(ctx context.Context, queries *db.Queries, tenant uuid.UUID, expected *int64, change func(*spindlev1.TenantConfiguration)) (*spindlev1.TenantConfiguration, error) {
	row, err := queries.LockConfiguration(ctx, tenant)
	if err != nil {
		return nil, err
	}
	current, err := decodeConfiguration(row.Version, row.SecretsRevision, row.HasPlugins, row.WebhookEvents, row.Policy, row.Allowance, row.Pause)
	next := proto.CloneOf(current)
	if change(next); err != nil || proto.Equal(current, next) {
		return current, err
	}
	if expected != nil && *expected != row.Version {
		return nil, refuse(codes.FailedPrecondition, "the configuration has changed: read it again (it is at version %d, not %d)", row.Version, *expected)
	}
	next.Version++
	policy, policyErr := proto.Marshal(next.GetPolicy())
	allowance, allowanceErr := proto.Marshal(next.GetAllowance()) // It is nil only for no allowance.
	pause, pauseErr := proto.Marshal(next.GetPause())
	if err := cmp.Or(policyErr, allowanceErr, pauseErr); err != nil {
		return nil, err
	}
	return next, queries.UpdateConfiguration(ctx, db.UpdateConfigurationParams{
		TenantID: tenant, Version: next.GetVersion(), Policy: policy, Allowance: allowance, Pause: pause,
		HasPlugins: next.GetHasPlugins(), WebhookEvents: next.GetWebhookEvents(),
	})
}

// ChangedConfigurations returns, by tenant id, those that are not at the known versions and revisions of their secrets.
func (s *Store) ChangedConfigurations(ctx context.Context, known map[uuid.UUID]int64, secrets map[string]int64) (map[string]*spindlev1.TenantConfiguration, error) {
	var params db.ListChangedConfigurationsParams
	for tenant, version := range known {
		params.TenantIds, params.Versions = append(params.TenantIds, tenant), append(params.Versions, version)
		params.SecretsRevisions = append(params.SecretsRevisions, secrets[tenant.String()])
	}
	rows, err := s.queries.ListChangedConfigurations(ctx, params)
	changed := map[string]*spindlev1.TenantConfiguration{}
	for _, row := range rows {
		if changed[row.TenantID.String()], err = decodeConfiguration(row.Version, row.SecretsRevision, row.HasPlugins, row.WebhookEvents, row.Policy, row.Allowance, row.Pause); err != nil {
			break
		}
	}
	return changed, err
}

func decodeConfiguration(version, secretsRevision int64, hasPlugins bool, webhookEvents []string, policy, allowance, pause []byte) (*spindlev1.TenantConfiguration, error) {
	configuration := &spindlev1.TenantConfiguration{Policy: &spindlev1.Policy{}, Version: version, SecretsRevision: secretsRevision, HasPlugins: hasPlugins, WebhookEvents: webhookEvents}
	err := proto.Unmarshal(policy, configuration.GetPolicy())
	if err == nil && allowance != nil {
		configuration.Allowance = &spindlev1.Allowance{}
		err = proto.Unmarshal(allowance, configuration.GetAllowance())
	}
	if err == nil && pause != nil {
		configuration.Pause = &spindlev1.Pause{}
		err = proto.Unmarshal(pause, configuration.GetPause())
	}
	return configuration, err
}
