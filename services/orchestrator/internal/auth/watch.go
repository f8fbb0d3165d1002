package auth

import (
	"context"
	"sync"
	"time"
)

var errChanged = unauthenticated("the token's tenant or role has changed: connect again")

// watches has the calls that are open.
type watches struct{ all sync.Map }

func (w *watches) recheck() {
	w.all.Range(func(open, _ any) bool {
		open.(*watch).recheck()
		return true
	})
}

type watch struct {
	directory *Directory
	principal Principal
	end       context.CancelCauseFunc

	mu     sync.Mutex
	expiry *time.Timer
	over   bool
}

// Watch returns a context that ends, with the reason as its cause, once the principal's key or token
// no longer gives it its role. The caller must call stop.
func (d *Directory) Watch(ctx context.Context, principal Principal) (_ context.Context, stop func()) {
	w := &watch{directory: d, principal: principal}
	ctx, w.end = context.WithCancelCause(ctx)
	d.watches.all.Store(w, nil)
	w.recheck() // News may have come since the principal was admitted.
	return ctx, w.stop
}

func (w *watch) recheck() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.disarm()
	switch now, err := w.principal.credential.admit(w.directory.current.Load()); {
	case w.over:
	case err != nil:
		w.end(err)
	case now.Tenant != w.principal.Tenant || now.Role < w.principal.Role:
		w.end(errChanged)
	case !now.Expires.IsZero():
		w.expiry = time.AfterFunc(time.Until(now.Expires), w.recheck)
	}
}

func (w *watch) disarm() {
	if w.expiry != nil {
		w.expiry.Stop()
	}
}

func (w *watch) stop() {
	w.directory.watches.all.Delete(w)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.over = true
	w.disarm()
	w.end(nil)
}
