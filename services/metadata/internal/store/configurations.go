package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// ErrChanged reports that a configuration is not at the version that a change expected.
var ErrChanged = errors.New("the configuration has changed: read it again")

// PutConfiguration gives a tenant a policy. If it has that one already, nothing changes, whatever was expected.
func (s *Store) PutConfiguration(ctx context.Context, tenant uuid.UUID, policy *spindlev1.Policy, expected *int64) (current *spindlev1.TenantConfiguration, _ error) {
	policy = cmp.Or(policy, &spindlev1.Policy{})
	encoded, err := proto.Marshal(policy)
	if err != nil {
		return nil, err
	}
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		row, err := db.New(tx).LockConfiguration(ctx, tenant)
		if err != nil {
			return err
		}
		if current, err = decodeConfiguration(row.Version, row.Policy); err != nil || proto.Equal(current.GetPolicy(), policy) {
			return err
		}
		if expected != nil && *expected != row.Version {
			return fmt.Errorf("%w (it is at version %d, not %d)", ErrChanged, row.Version, *expected)
		}
		current = &spindlev1.TenantConfiguration{Policy: policy, Version: row.Version + 1}
		return db.New(tx).UpdateConfiguration(ctx, db.UpdateConfigurationParams{TenantID: tenant, Version: current.GetVersion(), Policy: encoded})
	})
	return current, err
}

// ChangedConfigurations returns, by tenant id, those that are not at the known versions.
func (s *Store) ChangedConfigurations(ctx context.Context, known map[uuid.UUID]int64) (map[string]*spindlev1.TenantConfiguration, error) {
	var params db.ListChangedConfigurationsParams
	for tenant, version := range known {
		params.TenantIds, params.Versions = append(params.TenantIds, tenant), append(params.Versions, version)
	}
	rows, err := s.queries.ListChangedConfigurations(ctx, params)
	changed := map[string]*spindlev1.TenantConfiguration{}
	for _, row := range rows {
		if changed[row.TenantID.String()], err = decodeConfiguration(row.Version, row.Policy); err != nil {
			break
		}
	}
	return changed, err
}

func decodeConfiguration(version int64, policy []byte) (*spindlev1.TenantConfiguration, error) {
	configuration := &spindlev1.TenantConfiguration{Policy: &spindlev1.Policy{}, Version: version}
	return configuration, proto.Unmarshal(policy, configuration.GetPolicy())
}
