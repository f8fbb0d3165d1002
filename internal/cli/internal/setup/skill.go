package setup

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/skill/search"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// listedDescriptionChars keeps a skill's row to about a line.
const listedDescriptionChars = 60

func skillCommand() *cobra.Command {
	return remote.Group(&cobra.Command{Use: "skill", Short: "Manage the skills that all a tenant's threads are offered", Long: "A skill is a folder with a SKILL.md."},
		remote.Command("put DIR...", "Store the skill in each folder, in place of any of the same name", cobra.MinimumNArgs(1), putSkills),
		remote.Command("list [THREAD]", "List the tenant's skills, or all that a thread is offered", cobra.MaximumNArgs(1), listSkills),
		remote.Command("get NAME", "Show a skill, and name its files", cobra.ExactArgs(1), getSkill),
		remote.Command("delete NAME", "Delete a skill", cobra.ExactArgs(1), deleteSkill),
	)
}

// putSkills stores none unless all the folders hold skills.
func putSkills(ctx context.Context, api *client.Client, dirs []string) (err error) {
	skills := make([]*spindlev1.Skill, len(dirs))
	for i, dir := range dirs {
		if skills[i], err = readSkill(dir); err != nil {
			return exit.Usage.Errorf("%s is not a skill: %w", dir, err)
		}
	}
	for _, each := range skills {
		stored, err := api.Skills.PutSkill(ctx, &spindlev1.PutSkillRequest{Files: each.GetFiles(), DefaultName: each.GetName()})
		if err != nil {
			return err
		}
		if err := output.Say(ctx, stored, "stored %s: threads find it at %s", stored.GetName(), stored.GetPath()); err != nil {
			return err
		}
	}
	return nil
}

// readSkill also takes the path of a manifest.
func readSkill(dir string) (*spindlev1.Skill, error) {
	if strings.EqualFold(filepath.Base(dir), search.Manifest) {
		dir = filepath.Dir(dir)
	}
	files, err := skill.List(dir)
	if err != nil {
		return nil, err
	}
	return files.Read()
}

func listSkills(ctx context.Context, api *client.Client, args []string) error {
	if len(args) == 0 {
		listed, err := api.Skills.ListSkills(ctx, &spindlev1.ListSkillsRequest{})
		if err != nil {
			return err
		}
		return skillTable(listed.GetSkills()).Show(ctx, listed)
	}
	listed, err := api.Skills.ListThreadSkills(ctx, &spindlev1.ListThreadSkillsRequest{ThreadId: args[0]})
	if err != nil {
		return err
	}
	for _, problem := range listed.GetProblems() {
		output.Warn(problem.GetPath() + ": " + problem.GetMessage())
	}
	return skillTable(listed.GetSkills()).Show(ctx, listed)
}

func skillTable(skills []*spindlev1.Skill) output.Table {
	table := output.NewTable("SKILL", "DESCRIPTION")
	for _, each := range skills {
		table.Row(each.GetName(), skill.Shorten(cmp.Or(each.GetShortDescription(), each.GetDescription()), listedDescriptionChars))
	}
	return table
}

func getSkill(ctx context.Context, api *client.Client, args []string) error {
	found, err := api.Skills.GetSkill(ctx, &spindlev1.GetSkillRequest{Name: args[0]})
	if err != nil {
		return err
	}
	table := output.NewTable("skill", found.GetName())
	table.Fields("description", found.GetDescription(), "path", found.GetPath())
	for _, file := range found.GetFiles() {
		table.Row("file", file.GetPath())
	}
	return table.Show(ctx, found)
}

func deleteSkill(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Skills.DeleteSkill(ctx, &spindlev1.DeleteSkillRequest{Name: args[0]})
	return err
}
