// Package skills offers the model the skills of its repositories, its tenant, the operator and
// plugins: a catalog of their descriptions, and the whole of any that an input mentions.
package skills

import (
	"context"
	"strings"

	"github.com/spindle/spindle/internal/plugin"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/project"
	"github.com/spindle/spindle/services/orchestrator/internal/library"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

// Extension adds the catalog, and the skills that inputs mention.
func Extension(source *library.Library) extension.Extension {
	f := feature{source}
	return func(registry *extension.Registry) {
		registry.Fragments = append(registry.Fragments, extension.Fragment{
			Form:   extension.Form{Kind: "skills", Role: spindlev1.Role_ROLE_DEVELOPER, Marker: "skills_instructions"},
			Render: f.render, Revocation: "The skills that were listed earlier are no longer on offer.",
		})
		registry.Companions = append(registry.Companions, f.accompany)
	}
}

type feature struct{ library *library.Library }

// An offer is a turn's skills, and what the model is told of them.
type offer struct {
	inventory
	catalog extension.Rendering
}

// inputs are all that an offer depends on, besides the projects.
type inputs struct {
	placed *sandbox.Skills
	// disabled names skills, and off plugins.
	disabled, off string
	budget        int
}

type unplacedKey struct{}

func (f feature) offer(ctx context.Context, turn *extension.Turn) (*offer, error) {
	settings := turn.Settings.GetSkills()
	given := inputs{disabled: strings.Join(settings.GetDisabled(), "\x00"), budget: budgetOf(turn)}
	if len(turn.Sandboxes) > 0 {
		given.placed = turn.Sandboxes[0].Skills()
	} else if noted, ok := turn.Notes.Load(unplacedKey{}); ok {
		given.placed = noted.(*sandbox.Skills)
	} else {
		given.placed = &sandbox.Skills{Set: turn.Shelf(ctx, f.library)}
		turn.Notes.Store(unplacedKey{}, given.placed)
	}
	for _, each := range given.placed.Plugins {
		if !plugin.IsOn(each.GetId(), turn.Settings) {
			given.off += each.GetId() + " "
		}
	}
	return project.Derive(ctx, turn, given, func(projects []project.Project) *offer {
		found := gather(projects, given.placed, turn.Settings)
		return &offer{found, found.render(given.budget)}
	})
}

func (f feature) render(ctx context.Context, turn *extension.Turn) (extension.Rendering, error) {
	offered, err := f.offer(ctx, turn)
	if err != nil {
		return extension.Rendering{}, err
	}
	return offered.catalog, nil
}

// List returns the skills that a turn in these sandboxes would find.
func List(ctx context.Context, source *library.Library, tenantID string, sandboxes sandbox.Set) (*spindlev1.ListThreadSkillsResponse, error) {
	projects, err := project.Read(ctx, sandboxes, nil)
	if err != nil {
		return nil, err
	}
	found := gather(projects, &sandbox.Skills{Set: source.Current(ctx, tenantID)}, nil)
	listed := new(spindlev1.ListThreadSkillsResponse)
	for _, each := range found.entries {
		listed.Skills = append(listed.Skills, each.Skill)
	}
	for _, each := range found.problems {
		listed.Problems = append(listed.Problems, each.SkillProblem)
	}
	return listed, nil
}
