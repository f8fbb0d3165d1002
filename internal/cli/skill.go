package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/skill/search"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// listedDescriptionChars keeps a skill's row to about a line.
const listedDescriptionChars = 60

func skillCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "skill",
		Short: "Manage the skills that all a tenant's threads are offered",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.New("name an action: put, list or delete") },
	}
	server := serverFlag(command.PersistentFlags())
	add := func(use, short string, args cobra.PositionalArgs, body func(context.Context, *client.Client, []string) error) {
		sub := &cobra.Command{Use: use, Short: short, Args: args}
		sub.RunE = action(func(ctx context.Context, args []string) error {
			api, err := dialServer(ctx, *server)
			if err != nil {
				return err
			}
			defer api.Close()
			err = body(ctx, api, args)
			if status.Code(err) == codes.Unknown || err == nil { // It is not the server's.
				return err
			}
			return refusal(err)
		})
		command.AddCommand(sub)
	}
	add("put DIR...", "Store the skill in each folder, in place of any of the same name", cobra.MinimumNArgs(1), putSkills)
	add("list", "List the tenant's skills", cobra.NoArgs, listSkills)
	add("delete NAME", "Delete a skill", cobra.ExactArgs(1), deleteSkill)
	return command
}

// putSkills stores none unless all the folders hold skills.
func putSkills(ctx context.Context, api *client.Client, dirs []string) (err error) {
	skills := make([]*spindlev1.Skill, len(dirs))
	for i, dir := range dirs {
		if skills[i], err = readSkill(dir); err != nil {
			return exitUsage.errorf("%s is not a skill: %w", dir, err)
		}
	}
	for _, each := range skills {
		stored, err := api.Skills.PutSkill(ctx, &spindlev1.PutSkillRequest{Files: each.GetFiles(), DefaultName: each.GetName()})
		if err != nil {
			return err
		}
		fmt.Printf("stored %s: threads find it at %s\n", stored.GetName(), stored.GetPath())
	}
	return nil
}

// readSkill also takes the path of a manifest.
func readSkill(dir string) (*spindlev1.Skill, error) {
	if strings.EqualFold(filepath.Base(dir), search.Manifest) {
		dir = filepath.Dir(dir)
	}
	listing, err := skill.List(dir)
	if err != nil {
		return nil, err
	}
	return listing.Read()
}

func listSkills(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Skills.ListSkills(ctx, &spindlev1.ListSkillsRequest{})
	if err != nil {
		return err
	}
	table := newListing("SKILL", "DESCRIPTION")
	for _, each := range listed.GetSkills() {
		description := skill.Shorten(cmp.Or(each.GetShortDescription(), each.GetDescription()), listedDescriptionChars)
		table.row(each.GetName(), description)
	}
	return table.Flush()
}

func deleteSkill(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Skills.DeleteSkill(ctx, &spindlev1.DeleteSkillRequest{Name: args[0]})
	return err
}
