package store

import (
	"context"

	"github.com/spindle/spindle/services/orchestrator/internal/store/db"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// recentLeases keeps a node on the list through a short silence.
const recentLeases = 3

// OtherNodes returns the addresses of the other orchestrators that have shown life lately.
func (s *Store) OtherNodes(ctx context.Context) ([]string, error) {
	addresses, err := s.queries.ListOtherNodes(ctx, db.ListOtherNodesParams{Node: s.node, Address: s.address, WithinSeconds: recentLeases * s.lease.Seconds()})
	return addresses, wrap("list other nodes", err)
}

// Owners returns the owner's address for each of the threads that another node has.
func (s *Store) Owners(ctx context.Context, keys ...thread.Key) (map[thread.Key]string, error) {
	params := db.ListOwnersParams{Address: s.address}
	for _, key := range keys {
		params.TenantIds, params.ThreadIds = append(params.TenantIds, key.Tenant), append(params.ThreadIds, key.ID)
	}
	rows, err := s.queries.ListOwners(ctx, params)
	owners := make(map[thread.Key]string, len(rows))
	for _, row := range rows {
		owners[thread.Key{Tenant: row.TenantID, ID: row.ID, Internal: row.Internal}] = row.Address
	}
	return owners, wrap("list owners", err)
}
