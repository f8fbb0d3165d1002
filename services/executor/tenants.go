package executor

import (
	"github.com/spindle/spindle/internal/vault"
)

// openVault connects to where tenants' secrets and private hosts come from.
func (e *executor) openVault() (err error) {
	var stop func() error
	if e.vault, stop, err = vault.Open(e.config.Mesh, e.config.Metadata, e.guarded); err == nil {
		e.closers = append(e.closers, stop)
	}
	return err
}
