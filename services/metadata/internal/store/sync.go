package store

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/metadata/internal/store/db"
)

// Sync returns how the directory differs from a copy that has the given revisions, by tenant id.
// Revisions are read first, so what is changed meanwhile is sent again next time.
func (s *Store) Sync(ctx context.Context, revisions map[string]string) (*metadatav1.SyncResponse, error) {
	rows, err := s.queries.ListAccessRevisions(ctx)
	if err != nil {
		return nil, err
	}
	gone, changed := maps.Clone(revisions), map[uuid.UUID]*metadatav1.TenantAccess{}
	for _, row := range rows {
		id, revision := row.ID.String(), row.AccessRevision.String()
		if delete(gone, id); revisions[id] != revision {
			changed[row.ID] = &metadatav1.TenantAccess{TenantId: id, Name: row.Name, Revision: revision}
		}
	}
	if len(changed) > 0 {
		err = fillAccess(ctx, s.queries, changed)
	}
	return &metadatav1.SyncResponse{Changed: slices.Collect(maps.Values(changed)), GoneTenantIds: slices.Collect(maps.Keys(gone))}, err
}

func fillAccess(ctx context.Context, queries *db.Queries, tenants map[uuid.UUID]*metadatav1.TenantAccess) error {
	keys, err := queries.ListKeys(ctx, slices.Collect(maps.Keys(tenants)))
	if err != nil {
		return err
	}
	for _, key := range keys {
		tenants[key.TenantID].Keys = append(tenants[key.TenantID].Keys, decodeKey(key))
	}
	table, err := readIssuers(ctx, queries)
	if err != nil {
		return err
	}
	for id, access := range tenants {
		issuers, err := table.decode(func(tenant uuid.UUID) bool { return tenant == id })
		if err != nil {
			return err
		}
		access.Issuers = slices.DeleteFunc(issuers, func(issuer *spindlev1.Issuer) bool { return len(issuer.GetSpec().GetRules()) == 0 })
	}
	return nil
}

// MarkUsed records that keys have just been used.
func (s *Store) MarkUsed(ctx context.Context, keys []uuid.UUID) error {
	if len(keys) == 0 {
		return nil
	}
	return s.queries.MarkKeysUsed(ctx, keys)
}
