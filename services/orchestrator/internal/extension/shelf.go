package extension

import (
	"context"

	"github.com/spindle/spindle/services/orchestrator/internal/library"
)

type shelfKey struct{}

// Shelf returns the turn's skills and plugins: those in its first sandbox or, until it has that, the latest.
// So a turn that is still starting sees a change, and one that is at work keeps what it has.
func (t *Turn) Shelf(ctx context.Context, from *library.Library) *library.Set {
	if len(t.Sandboxes) > 0 {
		if placed := t.Sandboxes[0].Stock(); placed != nil {
			return placed
		}
	} else if noted, has := t.Notes.Load(shelfKey{}); has {
		return noted.(*library.Set)
	}
	latest := from.Current(ctx, t.Key.Tenant.String())
	if len(t.Sandboxes) == 0 && t.Model != nil { // It has passed its gates.
		t.Notes.Store(shelfKey{}, latest)
	}
	return latest
}
