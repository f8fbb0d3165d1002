// Package project reads, once in each turn, what its workspaces have to tell the model, and
// keeps what other features make of that. It also sees to it that the working folder is one.
package project

import (
	"context"
	"slices"
	"strings"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

const defaultBudgetBytes = 32 << 10

// Register refuses a working folder outside the workspace: in an input, or else when a turn would use it.
func Register(registry *extension.Registry) {
	registry.Admitters = append(registry.Admitters, func(_ context.Context, thread extension.Thread, input *spindlev1.Input) error {
		if err := checkCwd(thread, input.GetSettings()); err != nil {
			return fault.Invalid("settings.cwd", "%v", err)
		}
		return nil
	})
	registry.BeforeTurn = append(registry.BeforeTurn, func(_ context.Context, turn *extension.Turn) error {
		if err := checkCwd(turn.Thread, turn.Settings); err != nil {
			return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CONFIGURATION, "the setting cwd cannot be used: %v", err)
		}
		return nil
	})
}

func checkCwd(thread extension.Thread, settings *spindlev1.Settings) (err error) {
	if len(thread.Environments) > 0 && settings.GetCwd() != "" {
		_, err = sandbox.WorkingFolder(thread.Environments[0], settings.GetCwd())
	}
	return err
}

// Names are those of instruction files, in order of precedence.
func Names(settings *spindlev1.Settings) []string {
	names := []string{"AGENTS.override.md", "AGENTS.md"}
	for _, name := range settings.GetProjectDocFallbackFilenames() {
		if !slices.Contains(names, name) && name != "." && name != ".." {
			names = append(names, name)
		}
	}
	return names
}

// Budget is how many bytes the instruction files of one environment share.
func Budget(settings *spindlev1.Settings) int {
	if settings == nil || settings.ProjectDocMaxBytes == nil {
		return defaultBudgetBytes
	}
	return int(settings.GetProjectDocMaxBytes())
}

// A Project is that of one environment.
type Project struct {
	*sandbox.Project
	In sandbox.Sandbox
	// Origin follows a path, to tell it from those of other environments. It is empty if there are none.
	Origin string
}

// Read returns the project of each sandbox.
func Read(ctx context.Context, sandboxes sandbox.Set, settings *spindlev1.Settings) ([]Project, error) {
	projects := make([]Project, len(sandboxes))
	for i, in := range sandboxes {
		// This holds a whole budget of UTF-16 with CRLF, and a little more.
		read, err := in.ReadProject(ctx, 4*int64(Budget(settings))+8, Names(settings)...)
		if err != nil {
			return nil, err
		}
		if projects[i] = (Project{Project: read, In: in}); len(sandboxes) > 1 {
			projects[i].Origin = " in environment " + in.Environment().GetId()
		}
	}
	return projects, nil
}

// These are keys of a turn's notes, and of what is derived from a project.
type (
	readKey               struct{}
	derivedKey[Value any] struct{}
)

type derivation[Inputs comparable, Value any] struct {
	digests string
	inputs  Inputs
	value   Value
}

// Derive returns what build makes of a turn's projects. It calls build again only when they or the
// inputs have changed, so the inputs must be all else that build depends on. There is room for one value of a type.
func Derive[Inputs comparable, Value any](ctx context.Context, turn *extension.Turn, inputs Inputs, build func([]Project) Value) (none Value, _ error) {
	noted, ok := turn.Notes.Load(readKey{})
	if !ok {
		read, err := Read(ctx, turn.Sandboxes, turn.Settings)
		if err != nil {
			return none, err
		}
		noted, _ = turn.Notes.LoadOrStore(readKey{}, read)
	}
	projects, store := noted.([]Project), turn.Notes
	var digests strings.Builder
	for _, project := range projects {
		digests.WriteString(project.GetDigest())
		store = &project.Derived
	}
	stored, _ := store.Load(derivedKey[Value]{})
	earlier, ok := stored.(derivation[Inputs, Value])
	if !ok || earlier.digests != digests.String() || earlier.inputs != inputs {
		earlier = derivation[Inputs, Value]{digests.String(), inputs, build(projects)}
		store.Store(derivedKey[Value]{}, earlier)
	}
	return earlier.value, nil
}
