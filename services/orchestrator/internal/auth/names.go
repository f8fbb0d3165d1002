package auth

import "github.com/google/uuid"

// NameOf returns a tenant's name, or its id if this node knows none.
func (d *Directory) NameOf(id uuid.UUID) string {
	if found := d.current.Load().tenants[id.String()]; found != nil {
		return found.name
	}
	return id.String()
}
