// Package secret has the rules for tenants' secrets: which are valid, and which go with a request.
package secret

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/spindle/spindle/internal/outbound"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const defaultUsername = "x-access-token"

// defaultHeaders are those that servers take as credentials, and neither store nor show.
var defaultHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "Private-Token", "X-Goog-Api-Key"}

// Placeholder returns what stands for a secret in a sandbox. It depends on the name alone, so it outlives
// a replacement and a move. No name has a hyphen, so no placeholder starts another.
func Placeholder(name string) string { return "spindle-secret-" + name + "-placeholder" }

// A Secret is one with its value. It never changes, and prints as its name.
type Secret struct {
	*spindlev1.Secret
	value string
	hosts outbound.Hosts
}

// New joins a secret and its value.
func New(described *spindlev1.Secret, value string) *Secret {
	hosts, _ := outbound.ParseHosts(described.GetUse().GetHosts().GetHosts()) // Check has passed them, and a failure leaves none.
	return &Secret{Secret: described, value: value, hosts: hosts}
}

// Value fails, with words for the tenant, if the secret is unreadable.
func (s *Secret) Value() (string, error) {
	if s.GetUnreadable() {
		return "", fmt.Errorf("the secret %s cannot be decrypted: set it again, or have the operator restore the encryption key", s.GetName())
	}
	return s.value, nil
}

// Username returns the name that goes with the value in a login.
func (s *Secret) Username() string {
	return cmp.Or(s.GetUse().GetHosts().GetUsername(), defaultUsername)
}

// GoesIn reports whether the value may be put in a header, given by its canonical name.
func (s *Secret) GoesIn(header string) bool {
	headers := s.GetUse().GetHosts().GetHeaders()
	if len(headers) == 0 {
		headers = defaultHeaders
	}
	return slices.ContainsFunc(headers, func(name string) bool { return http.CanonicalHeaderKey(name) == header })
}

// GoesOver reports whether the value may be sent to a URL of this scheme.
func (s *Secret) GoesOver(scheme string) bool {
	return scheme == "https" || s.GetUse().GetHosts().GetPlainHttp()
}

// TokenURL returns the one OAuth endpoint to which the value may be posted, or "" if there is none.
func (s *Secret) TokenURL() string { return s.GetUse().GetHosts().GetOauthTokenUrl() }

// Format keeps the value out of every message.
func (s *Secret) Format(state fmt.State, _ rune) { fmt.Fprint(state, s.GetName()) }

// A Set is secrets in the order of their precedence: a thread's own, and then its tenant's, each by name.
type Set []*Secret

// Where returns those that match, and allocates nothing if none does.
func (set Set) Where(match func(*Secret) bool) (found Set) {
	for _, s := range set {
		if match(s) {
			found = append(found, s)
		}
	}
	return found
}

// ForThread returns what a thread has: its own secrets, and those of this set that they do not hide and that are for its agent.
func (set Set) ForThread(own Set, agent string) Set {
	return slices.Concat(own, set.Where(func(s *Secret) bool {
		agents := s.GetUse().GetHosts().GetAgents()
		hides := func(other *Secret) bool { return other.GetName() == s.GetName() }
		return (len(agents) == 0 || slices.Contains(agents, agent)) && !slices.ContainsFunc(own, hides)
	}))
}

// Named returns the secret of a name, or nil.
func (set Set) Named(name string) *Secret {
	if i := slices.IndexFunc(set, func(s *Secret) bool { return s.GetName() == name }); i >= 0 {
		return set[i]
	}
	return nil
}

// At returns those that name a host and port.
func (set Set) At(t outbound.Target) Set {
	return set.Where(func(s *Secret) bool { return s.hosts.HasOnWeb(t) })
}

// Login returns the secret with which git or a registry's client logs in at a place, or nil.
// A thread's own comes first, and then one that has a username.
func (set Set) Login(scheme string, t outbound.Target) *Secret {
	fit := set.At(t).Where(func(s *Secret) bool { return s.GoesOver(scheme) && s.GoesIn("Authorization") })
	if len(fit) == 0 {
		return nil
	}
	named := fit.Where(func(s *Secret) bool {
		return s.GetThreadId() == fit[0].GetThreadId() && s.GetUse().GetHosts().GetUsername() != ""
	})
	return append(named, fit[0])[0]
}
