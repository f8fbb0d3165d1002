package egress

import "github.com/spindle/spindle/internal/secret"

// This file serves the requests that the executor itself makes for a tenant, which do not pass through the proxy.

// Mask overwrites the values of secrets, and some tokens, in a whole message. Like a scrubber, it looks for the tenant's first.
func Mask(data []byte, secrets secret.Set, tokens ...string) {
	var tenants, others []string
	for _, s := range secrets {
		value, _ := s.Value() // One that is unreadable has not been sent.
		if s.GetThreadId() == "" {
			tenants = append(tenants, spellings(value)...)
		} else {
			others = append(others, spellings(value)...)
		}
	}
	for _, token := range tokens {
		others = append(others, spellings(token)...)
	}
	newMasker(tenants...).mask(data)
	newMasker(others...).mask(data)
}

// Describe says why a host could not be reached, and nothing of the executor's own network.
func Describe(err error) string { return describe(err) }
