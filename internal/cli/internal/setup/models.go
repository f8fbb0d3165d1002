package setup

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/wording"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func modelsCommand() *cobra.Command {
	return remote.Command("models [PROVIDER]", "List the models of the default provider, or of another", cobra.MaximumNArgs(1), listModels)
}

func listModels(ctx context.Context, api *client.Client, args []string) error {
	listed, err := api.Models.ListModels(ctx, &spindlev1.ListModelsRequest{ModelProvider: cmdline.Arg(args, 0)})
	if err != nil {
		return err
	}
	table := output.NewTable("MODEL", "DEFAULT", "CONTEXT", "IMAGES", "EFFORTS")
	for _, model := range listed.GetModels() {
		if isDefault := model.GetName() == listed.GetDefaults().GetModel(); isDefault || !model.GetHidden() {
			table.Row(model.GetName(), strconv.FormatBool(isDefault), wording.Count(model.GetContextWindow()), strconv.FormatBool(model.GetAcceptsImages()), strings.Join(model.GetReasoningEfforts(), ","))
		}
	}
	return table.Show(ctx, listed)
}
