package setup

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type webhookFlags struct {
	spec       spindlev1.WebhookSpec
	secretFile string
	newSecret  bool
	limit      uint
}

func webhookCommand() *cobra.Command {
	f := new(webhookFlags)
	group := remote.Group(&cobra.Command{
		Use:   "webhook",
		Short: "Have events posted to your own service",
		Long:  "A webhook is told when a turn ends, an approval is needed or a budget is reached. These commands are for admins.",
		Example: `  spindle webhook put ci https://ci.example.com/spindle --event turn.ended >webhook.secret
  spindle webhook ping ci`,
	},
		remote.Command("put NAME URL", "Make a webhook and print its secret, or replace one and keep its secret", cobra.ExactArgs(2), f.put),
		remote.Command("list", "List the webhooks, without their secrets", cobra.NoArgs, listWebhooks),
		remote.Command("ping NAME", "Post a signed test event, and say what came of it", cobra.ExactArgs(1), pingWebhook),
		remote.Command("deliveries NAME", "List a webhook's deliveries, newest first", cobra.ExactArgs(1), f.deliveries),
		remote.Command("retry NAME", "Try again now all the deliveries that have not succeeded", cobra.ExactArgs(1), retryWebhook),
		remote.Command("delete NAME", "Delete a webhook and its deliveries", cobra.ExactArgs(1), deleteWebhook),
	)
	put := cmdline.Subcommand(group, "put")
	put.Flags().StringSliceVar(&f.spec.Events, "event", nil, "post only events of this `TYPE`: turn.ended, approval.needed or budget.reached (repeatable)")
	put.Flags().StringToStringVar(&f.spec.Labels, "label", nil, "post only those of threads with the label `NAME=VALUE` (repeatable)")
	put.Flags().StringVar(&f.secretFile, "secret-file", "", "sign with the secret in `FILE`")
	put.Flags().BoolVar(&f.newSecret, "new-secret", false, "replace the secret, and print the new one")
	put.MarkFlagsMutuallyExclusive("secret-file", "new-secret")
	remote.RegisterLimit(cmdline.Subcommand(group, "deliveries"), &f.limit)
	return group
}

func (f *webhookFlags) put(ctx context.Context, api *client.Client, args []string) error {
	f.spec.Url = args[1]
	request := &spindlev1.PutWebhookRequest{Name: args[0], Spec: &f.spec}
	listed, err := api.Webhooks.ListWebhooks(ctx, &spindlev1.ListWebhooksRequest{})
	if err != nil {
		return err
	}
	hasSecret := slices.ContainsFunc(listed.GetWebhooks(), func(w *spindlev1.Webhook) bool { return w.GetName() == args[0] && !w.GetUnreadable() })
	makesSecret := f.secretFile == "" && (f.newSecret || !hasSecret)
	if makesSecret {
		key := make([]byte, 32)
		_, _ = rand.Read(key) // It never fails.
		request.Secret = "whsec_" + base64.StdEncoding.EncodeToString(key)
	} else if f.secretFile != "" {
		if request.Secret, err = cmdline.ReadSecret(ctx, args[0], f.secretFile); err != nil {
			return exit.BadPath("--secret-file", err)
		} else if request.GetSecret() == "" {
			return exit.Usage.Errorf("--secret-file %q is empty", f.secretFile)
		}
	}
	stored, err := api.Webhooks.PutWebhook(ctx, request)
	if err != nil {
		return err
	} else if !makesSecret {
		return output.Say(ctx, stored, "stored %s for %s", stored.GetName(), strings.Join(stored.GetSpec().GetEvents(), ", "))
	}
	output.Remark(terminal.Dim, "webhook "+stored.GetName()+":", strings.Join(stored.GetSpec().GetEvents(), ", ")+". Its secret is shown only now.")
	made := &structpb.Struct{Fields: map[string]*structpb.Value{"name": structpb.NewStringValue(stored.GetName()), "secret": structpb.NewStringValue(request.GetSecret())}}
	return output.Say(ctx, made, "%s", request.GetSecret())
}

func listWebhooks(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Webhooks.ListWebhooks(ctx, &spindlev1.ListWebhooksRequest{})
	if err != nil {
		return err
	}
	table := output.NewTable("NAME", "STATE", "EVENTS", "LABELS", "URL")
	for _, webhook := range listed.GetWebhooks() {
		state, spec := "ok", webhook.GetSpec()
		if webhook.GetUnreadable() {
			state = "unreadable: put it again"
		}
		table.Row(webhook.GetName(), state, strings.Join(spec.GetEvents(), ","), output.Labels(spec.GetLabels()), spec.GetUrl())
	}
	return table.Show(ctx, listed)
}

func pingWebhook(ctx context.Context, api *client.Client, args []string) error {
	delivery, err := api.Webhooks.PingWebhook(ctx, &spindlev1.PingWebhookRequest{Name: args[0]})
	if err != nil {
		return err
	} else if delivery.GetState() != spindlev1.WebhookDeliveryState_WEBHOOK_DELIVERY_STATE_DELIVERED {
		return exit.Failed.Errorf("the ping failed (%s): the receiver must answer with a status from 200 to 299", delivery.GetOutcome())
	}
	return output.Say(ctx, delivery, "delivered: %s", delivery.GetOutcome())
}

func (f *webhookFlags) deliveries(ctx context.Context, api *client.Client, args []string) error {
	listed, err := remote.AllPages(ctx, api.Webhooks.ListWebhookDeliveries, &spindlev1.ListWebhookDeliveriesRequest{Name: args[0]}, f.limit)
	if err != nil {
		return err
	}
	table := output.NewTable("TIME", "EVENT", "THREAD", "STATE", "ATTEMPTS", "NEXT", "OUTCOME")
	for _, d := range listed.GetDeliveries() {
		table.Row(output.Time(d.GetCreateTime()), d.GetEventType(), d.GetThreadId(), enum.Name(d.GetState()), strconv.Itoa(int(d.GetAttempts())), output.Time(d.GetNextAttemptTime()), d.GetOutcome())
	}
	return table.Show(ctx, listed)
}

func retryWebhook(ctx context.Context, api *client.Client, args []string) error {
	retried, err := api.Webhooks.RetryWebhook(ctx, &spindlev1.RetryWebhookRequest{Name: args[0]})
	if err != nil {
		return err
	}
	return output.Say(ctx, retried, "due now: %d", retried.GetDeliveries())
}

func deleteWebhook(ctx context.Context, api *client.Client, args []string) error {
	_, err := api.Webhooks.DeleteWebhook(ctx, &spindlev1.DeleteWebhookRequest{Name: args[0]})
	return err
}
