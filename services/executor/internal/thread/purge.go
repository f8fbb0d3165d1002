package thread

import "golang.org/x/sync/errgroup"

// CloseTenant ends the sandboxes of all a tenant's threads that are in memory, and removes those threads' files.
func (r *Registry) CloseTenant(tenant string) error {
	var closing errgroup.Group
	for _, t := range r.loaded() {
		if t.key.tenant == tenant {
			closing.Go(func() error { return r.CloseThread(tenant, t.key.thread, true) })
		}
	}
	return closing.Wait()
}
