package store

import "github.com/spindle/spindle/services/orchestrator/internal/store/db"

// Through returns a store whose single statements go through one connection, where a test can count what they read.
func (s *Store) Through(conn db.DBTX) *Store {
	return &Store{queries: db.New(conn), logger: s.logger, node: s.node, lease: s.lease}
}
