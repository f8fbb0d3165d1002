package session

import "github.com/google/uuid"

// Evict drops the sessions of a tenant that has been deleted. Their turns stop, and commit nothing more.
func (r *Registry) Evict(tenant uuid.UUID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, place := range r.slots {
		if key.Tenant == tenant && place.inhabited() {
			place.session.abort(errDeleted)
		}
	}
}
