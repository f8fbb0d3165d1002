// Package hooks runs tenants' commands and MCP tools at the events of a thread, and does what they say.
//
// Each run is in the log before it starts and before it is acted on. So it happens at
// most once, and an owner that comes to the same event again gets the same verdict.
package hooks

import (
	"context"
	"fmt"
	"slices"

	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/mcp"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// maxAsync bounds the async hooks that a turn has running. An event with one more waits for a place.
const maxAsync = 8

// A Source gives a turn hooks beside those of its settings, and the MCP servers that they may call.
type Source interface {
	// Hooks is asked once by each of the turn's owners. One with a key runs only if its hash is trusted.
	Hooks(context.Context, *extension.Turn) ([]*spindlev1.Hook, error)
	mcp.Source
}

type feature struct{ source Source }

// Extension adds the twelve events. It must come after whatever cancels a turn's abandoned calls, and before whatever takes its diff.
func Extension(source Source) extension.Extension { return (&feature{source}).register }

func (f *feature) register(registry *extension.Registry) {
	registry.BeforeStep = append(registry.BeforeStep, f.tellContext)
	registry.Screens = append(registry.Screens, f.noteFarewell, f.greet, f.screenPrompts)
	registry.Interceptors = append(registry.Interceptors, f.intercept)
	registry.Approvers = append(registry.Approvers, extension.Approver{Name: "a hook", Decide: f.decide})
	registry.BeforeCompaction = append(registry.BeforeCompaction, f.onCompaction(hook.PreCompact))
	registry.AfterCompaction = append(registry.AfterCompaction, f.onCompaction(hook.PostCompact))
	registry.Reviewers = append(registry.Reviewers, f.reviewAnswer)
	registry.TurnEnding = append(registry.TurnEnding, f.endTurn)
	registry.ThreadEnding = append(registry.ThreadEnding, f.endThread)
}

// A set is the hooks that may run in a turn. A nil set has none.
type set struct {
	byEvent map[spindlev1.HookEvent][]armed
	// warnings are about those that may not, and are shown with the turn's first step.
	warnings []string
	// async has an entry for each such hook that is running.
	async chan struct{}
}

type armed struct {
	*spindlev1.Hook
	matches func(subject string) bool
}

type setKey struct{}

// setOf returns the same set throughout a turn.
func (f *feature) setOf(ctx context.Context, turn *extension.Turn) (*set, error) {
	if noted, has := turn.Notes.Load(setKey{}); has {
		return noted.(*set), nil
	}
	more, err := f.source.Hooks(ctx, turn)
	if err != nil {
		return nil, fmt.Errorf("find the turn's hooks: %w", err)
	}
	noted, _ := turn.Notes.LoadOrStore(setKey{}, newSet(slices.Concat(turn.Settings.GetHooks(), more), turn))
	return noted.(*set), nil
}

// newSet returns nil if there are no hooks.
func newSet(hooks []*spindlev1.Hook, turn *extension.Turn) *set {
	if len(hooks) == 0 {
		return nil
	}
	s := &set{byEvent: map[spindlev1.HookEvent][]armed{}, async: make(chan struct{}, maxAsync)}
	managedOnly := slices.ContainsFunc(turn.Requirements, (*spindlev1.Requirements).GetAllowManagedHooksOnly)
	for _, h := range hooks {
		if h.GetKey() != "" && (settings.HooksOff(turn.Settings) || !s.trusts(h, turn.Settings.GetHookStates(), managedOnly)) {
			continue
		}
		matches, err := hook.Matcher(h)
		if err != nil {
			s.skip(h, err.Error())
			continue
		}
		s.byEvent[h.GetEvent()] = append(s.byEvent[h.GetEvent()], armed{h, matches})
	}
	return s
}

func (s *set) trusts(h *spindlev1.Hook, states map[string]*spindlev1.HookState, managedOnly bool) bool {
	listed := hook.Judge(h, states)
	advice := fmt.Sprintf("To run it, set trusted_hash = %q under [hooks.state.%q]", listed.GetHash(), h.GetKey())
	switch {
	case !listed.GetEnabled():
	case managedOnly:
		s.skip(h, "the requirement allow_managed_hooks_only rules it out")
	case listed.GetTrust() == spindlev1.HookTrust_HOOK_TRUST_MODIFIED:
		s.skip(h, "it has changed since it was trusted. "+advice)
	case listed.GetTrust() == spindlev1.HookTrust_HOOK_TRUST_UNTRUSTED:
		s.skip(h, "nobody has trusted it. "+advice)
	default:
		return true
	}
	return false
}

func (s *set) skip(h *spindlev1.Hook, why string) {
	s.warnings = append(s.warnings, fmt.Sprintf("%s is not run: %s", title(h.GetEvent(), hook.Name(h)), why))
}

func (s *set) of(event spindlev1.HookEvent) []armed {
	if s == nil {
		return nil
	}
	return s.byEvent[event]
}

func title(event spindlev1.HookEvent, name string) string {
	return fmt.Sprintf("the %s hook `%s`", hook.EventName(event), name)
}

var contextForm = extension.Form{Kind: thread.HookContextKind, Role: spindlev1.Role_ROLE_DEVELOPER, Marker: "hook_context", StandsAlone: true}

// tellContext holds what hooks have said about calls back until those have their results.
func (f *feature) tellContext(ctx context.Context, turn *extension.Turn) error {
	s, err := f.setOf(ctx, turn)
	if s == nil {
		return err
	}
	return turn.Journal.Stage(func(log *thread.Log) {
		for _, said := range log.Turn.UntoldHookContext {
			log.AddContext(contextForm.Message(said))
		}
	})
}
