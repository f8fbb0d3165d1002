package workspace

import spindlev1 "github.com/spindle/spindle/proto/spindle/v1"

// MayUseHost reports whether a tenant may have the allowed folders. Only an
// orchestrator from before allowances sends none, and that has checked for itself.
func MayUseHost(allowance *spindlev1.Allowance) bool {
	return allowance == nil || allowance.GetHostFolders()
}

// For returns the store as it is for one tenant. Every path of the host, whoever names it and however, is admitted by its policy.
func (s *Store) For(allowance *spindlev1.Allowance) *Store {
	if MayUseHost(allowance) {
		return s
	}
	store, policy := *s, *s.Policy
	policy.allowed, policy.closed, store.Policy = nil, true, &policy
	return &store
}
