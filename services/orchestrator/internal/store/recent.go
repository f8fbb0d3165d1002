package store

import (
	"context"
	"iter"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const recentItemsPerRead = 200

// RecentItems yields a thread's items, newest first. It goes on through an outage until ctx ends, and stops after an error.
func (s *Store) RecentItems(ctx context.Context, key thread.Key) iter.Seq2[*spindlev1.Item, error] {
	return func(yield func(*spindlev1.Item, error) bool) {
		for page := (Page{Size: recentItemsPerRead, NewestFirst: true}); ; {
			var (
				items []*spindlev1.Item
				next  int64
			)
			err := s.persist(ctx, "read items", func(ctx context.Context) (err error) {
				items, next, err = s.Items(ctx, key, uuid.NullUUID{}, page)
				return err
			})
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Cursor = next; next == 0 {
				return
			}
		}
	}
}
