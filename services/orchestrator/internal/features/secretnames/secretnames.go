// Package secretnames tells the model which secrets its commands can use, and where.
package secretnames

import (
	"context"
	"fmt"
	"html"
	"strings"
	"time"

	"github.com/google/uuid"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/spindle/spindle/internal/secret"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// listTimeout is short, because a turn waits for it and can do without.
	listTimeout = time.Second
	// maxListedBytes bounds what the model is shown, and maxThreads the threads whose text is remembered.
	maxListedBytes, maxThreads = 4 << 10, 4096

	heading = "Commands have these secrets as variables. Each holds a placeholder, which the proxy replaces with the value in the " +
		"authentication headers of requests to the secret's hosts. Git logs in with them by itself. You cannot read a value."
)

type lister struct {
	vault metadatav1.VaultServiceClient
	told  *lru.Cache[thread.Key, telling]
}

// A telling is a thread's text, as of a revision of its tenant's secrets and for one agent.
type telling struct {
	revision    int64
	agent, text string
}

// askedKey notes a turn's text. A tenant's revision rises with any of its threads' secrets, so it could otherwise ask at every step.
type askedKey struct{}

// Extension adds the fragment. For a tenant that has never had a secret, it asks nothing.
func Extension(vault metadatav1.VaultServiceClient, tenants func(uuid.UUID) *spindlev1.TenantConfiguration) extension.Extension {
	told, _ := lru.New[thread.Key, telling](maxThreads) // The only error is for a count that is not positive.
	l := lister{vault, told}
	return func(registry *extension.Registry) {
		registry.Fragments = append(registry.Fragments, extension.Fragment{
			Form: extension.Form{Kind: "secrets", Role: spindlev1.Role_ROLE_DEVELOPER, Marker: "secrets"},
			Render: func(ctx context.Context, turn *extension.Turn) (extension.Rendering, error) {
				return extension.Rendering{Text: l.text(ctx, turn, tenants(turn.Key.Tenant).GetSecretsRevision())}, nil
			},
			Revocation: "The secrets that were named earlier may be gone. Commands have a variable for each that is left.",
		})
	}
}

// text is the last that is known, while the metadata service is away.
func (l lister) text(ctx context.Context, turn *extension.Turn, revision int64) string {
	if revision == 0 || len(turn.Sandboxes) == 0 {
		return ""
	}
	if noted, asked := turn.Notes.Load(askedKey{}); asked {
		return noted.(string)
	}
	known, _ := l.told.Get(turn.Key)
	if known.revision != revision || known.agent != turn.AgentName {
		ctx, cancel := context.WithTimeout(ctx, listTimeout)
		defer cancel()
		shared, sharedErr := l.list(ctx, turn.Key.Tenant, "")
		if own, err := l.list(ctx, turn.Key.Tenant, turn.Root().ID.String()); err == nil && sharedErr == nil {
			known = telling{revision, turn.AgentName, describe(shared.ForThread(own, turn.AgentName))}
			l.told.Add(turn.Key, known)
		}
	}
	turn.Notes.Store(askedKey{}, known.text)
	return known.text
}

// list returns secrets for hosts, without their values.
func (l lister) list(ctx context.Context, tenant uuid.UUID, threadID string) (set secret.Set, _ error) {
	listed, err := l.vault.DescribeSecrets(ctx, &metadatav1.DescribeSecretsRequest{TenantId: tenant.String(), ThreadId: threadID})
	for _, described := range listed.GetSecrets() {
		if described.GetUse().GetHosts() != nil {
			set = append(set, secret.New(described, ""))
		}
	}
	return set, err
}

func describe(set secret.Set) string {
	if len(set) == 0 {
		return ""
	}
	var list strings.Builder
	for i, s := range set {
		use := s.GetUse().GetHosts()
		line := fmt.Sprintf("\n- $%s, for %s", s.GetName(), strings.Join(use.GetHosts(), ", "))
		if len(use.GetHeaders()) > 0 {
			line += ", in the headers " + strings.Join(use.GetHeaders(), ", ")
		}
		if list.Len()+len(line) > maxListedBytes {
			fmt.Fprintf(&list, "\n- and %d more", len(set)-i)
			break
		}
		list.WriteString(html.EscapeString(line))
	}
	return heading + list.String()
}
