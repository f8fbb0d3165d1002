package auth

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const (
	defaultNameClaim = "email"
	maxActorBytes    = 256
)

var (
	errUnknownIssuer = unauthenticated("the token's issuer is not one that the operator has given rules for")
	errWithdrawn     = unauthenticated("the token's issuer has withdrawn the key that signed it")
	errAudience      = unauthenticated("the token is not meant for Spindle: its audience is none of its issuer's")
	errNoRule        = fault.New(fault.KindForbidden, "the token is valid, but no rule gives its claims a role here")
)

// A token is an issuer's, and has a good signature.
type token struct {
	issuer, subject string
	audiences       []string
	expires         time.Time
	claims          map[string]any
	// tenant, if set, is the one that its holder has chosen.
	tenant string
	// trusted reports whether its issuer still vouches for its signature.
	trusted func() bool
	// last spares each request the rules.
	last atomic.Pointer[verdict]
}

type verdict struct {
	on        *snapshot
	principal Principal
	err       error
}

// A grant is an issuer with its rules for one tenant.
type grant struct {
	tenant *tenant
	issuer *spindlev1.Issuer
}

func (t *token) admit(s *snapshot) (Principal, error) {
	last := t.last.Load()
	if last == nil || last.on != s {
		last = &verdict{on: s}
		last.principal, last.err = t.judge(s.grants[t.issuer])
		t.last.Store(last)
	}
	if !t.trusted() {
		return last.principal, errWithdrawn
	}
	return last.principal, cmp.Or(last.principal.checkExpiry(), last.err)
}

func (t *token) judge(grants []grant) (Principal, error) {
	if len(grants) == 0 {
		return Principal{}, errUnknownIssuer
	}
	holder := Principal{Actor: t.actor(grants[0].issuer), Expires: t.expires, credential: t}
	grants = slices.DeleteFunc(slices.Clone(grants), func(g grant) bool {
		return !slices.ContainsFunc(g.issuer.GetSpec().GetAudiences(), func(audience string) bool { return slices.Contains(t.audiences, audience) })
	})
	if len(grants) == 0 {
		return holder, errAudience
	}
	admitted := map[string]Principal{}
	for _, g := range grants {
		if role := t.role(g.issuer.GetSpec().GetRules()); role != 0 && cmp.Or(t.tenant, g.tenant.name) == g.tenant.name {
			principal := holder
			principal.Tenant, principal.TenantName, principal.Role = g.tenant.id, g.tenant.name, role
			admitted[g.tenant.name] = principal
		}
	}
	switch names := slices.Sorted(maps.Keys(admitted)); len(names) {
	case 0:
		return holder, errNoRule
	case 1:
		return admitted[names[0]], nil
	default:
		return holder, unauthenticated("the token has roles in the tenants %s: choose one by sending TENANT:TOKEN as the key", strings.Join(names, ", "))
	}
}

func (t *token) actor(issuer *spindlev1.Issuer) *spindlev1.Actor {
	names := append(claimValues(t.claims, cmp.Or(issuer.GetSpec().GetNameClaim(), defaultNameClaim)), t.subject)
	cut := func(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxActorBytes)], "") }
	return &spindlev1.Actor{Id: cut(t.subject), Name: cut(names[0]), Issuer: issuer.GetName()}
}

// role returns the highest of the rules that match, or zero.
func (t *token) role(rules []*spindlev1.ClaimRule) (highest spindlev1.AccessRole) {
	for _, rule := range rules {
		matches := len(rule.GetClaims()) > 0
		for name, value := range rule.GetClaims() {
			matches = matches && slices.Contains(claimValues(t.claims, name), value)
		}
		if matches {
			highest = max(highest, rule.GetRole())
		}
	}
	return highest
}

// claimValues returns, as text, what a claim is or lists. A dot in its name may
// lead into an object, or be part of a name, as in "https://example.com/groups".
func claimValues(claim any, name string) (values []string) {
	switch claim := claim.(type) {
	case []any:
		for _, element := range claim {
			values = append(values, claimValues(element, name)...)
		}
	case map[string]any:
		for end := 1; end <= len(name); end++ {
			if end == len(name) {
				values = append(values, claimValues(claim[name], "")...)
			} else if name[end] == '.' && end+1 < len(name) {
				values = append(values, claimValues(claim[name[:end]], name[end+1:])...)
			}
		}
	case string, bool, json.Number:
		if name == "" {
			values = []string{fmt.Sprint(claim)}
		}
	}
	return values
}
