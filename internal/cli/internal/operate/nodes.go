package operate

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/spindle/spindle/client"
	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
	"github.com/spindle/spindle/internal/enum"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const drainPollInterval = 250 * time.Millisecond

type nodeFlags struct {
	json bool
	wait time.Duration
}

func nodeCommand() *cobra.Command {
	var f nodeFlags
	group := remote.Group(&cobra.Command{
		Use:   "node",
		Short: "List the cluster's nodes, and drain one",
		Long: `These commands are for operators. NODE is an id or an address, as listed.

A drained sampler or executor finishes what it has, and takes nothing new until it is resumed.
A drained orchestrator hands its turns to the others, and exits.`,
		Example: `  spindle node list
  spindle node drain 10.0.3.7:7482 --wait 10m`,
	},
		remote.Command("list", "List the orchestrators, samplers and executors, with their load", cobra.NoArgs, f.list),
		remote.Command("drain NODE", "Move a node's work to the others", cobra.ExactArgs(1), f.drain),
		remote.Command("resume NODE", "Let a drained sampler or executor take work again", cobra.ExactArgs(1), resumeNode),
	)
	cmdline.Subcommand(group, "list").Flags().BoolVar(&f.json, "json", false, "print the answer as JSON")
	cmdline.Subcommand(group, "drain").Flags().DurationVar(&f.wait, "wait", 0, "return once it has no work left, or fail after `DURATION`")
	return group
}

func nodesOf(listed *spindlev1.ListMembersResponse) []*spindlev1.Member {
	return slices.Concat(listed.GetOrchestrators(), listed.GetMembers())
}

func (f *nodeFlags) list(ctx context.Context, api *client.Client, _ []string) error {
	listed, err := api.Members.ListMembers(ctx, &spindlev1.ListMembersRequest{})
	if err != nil {
		return err
	} else if f.json {
		return terminal.JSONLines{Out: os.Stdout}.Write(listed)
	}
	table := output.NewTable("ROLE", "ID", "ADDRESS", "STATE", "LOAD", "LABELS")
	for _, node := range nodesOf(listed) {
		state, load := enum.Name(node.GetState()), strconv.Itoa(int(node.GetLoad()))
		if slices.Contains(listed.GetUnreachable(), node.GetId()) {
			state += ", unreachable"
		}
		if node.GetRole() == spindlev1.MemberRole_MEMBER_ROLE_EXECUTOR {
			load += fmt.Sprint("/", node.GetCapacity())
		}
		table.Row(enum.Name(node.GetRole()), node.GetId(), node.GetAddress(), state, load, output.Labels(node.GetLabels()))
	}
	return table.Flush()
}

func isRunning(node *spindlev1.Member) bool {
	return node.GetState() == spindlev1.MemberState_MEMBER_STATE_SERVING || node.GetState() == spindlev1.MemberState_MEMBER_STATE_DRAINING
}

// findNode returns nil if there is none. An address means the node that runs there now.
func findNode(ctx context.Context, api *client.Client, name string) (*spindlev1.Member, error) {
	listed, err := api.Members.ListMembers(ctx, &spindlev1.ListMembersRequest{})
	for _, node := range nodesOf(listed) {
		if node.GetId() == name || node.GetAddress() == name && isRunning(node) {
			return node, nil
		}
	}
	return nil, err
}

func namedNode(ctx context.Context, api *client.Client, name string) (*spindlev1.Member, error) {
	node, err := findNode(ctx, api, name)
	if node == nil && err == nil {
		err = exit.Usage.Errorf("no node has the id %q, or runs at that address: see spindle node list", name)
	}
	return node, err
}

func (f *nodeFlags) drain(ctx context.Context, api *client.Client, args []string) error {
	if f.wait < 0 {
		return exit.Usage.Errorf("--wait cannot be negative")
	}
	node, err := namedNode(ctx, api, args[0])
	if err != nil {
		return err
	}
	if _, err := api.Members.DrainMember(ctx, &spindlev1.DrainMemberRequest{MemberId: node.GetId()}); err != nil {
		return err
	}
	outcome := "is draining"
	if f.wait > 0 {
		if outcome, err = "has no work left", f.awaitEmpty(ctx, api, node); err != nil {
			return err
		}
	}
	return output.Say(ctx, node, "The %s at %s %s.", enum.Name(node.GetRole()), node.GetAddress(), outcome)
}

func (f *nodeFlags) awaitEmpty(ctx context.Context, api *client.Client, drained *spindlev1.Member) error {
	for deadline := time.Now().Add(f.wait); ; time.Sleep(drainPollInterval) {
		node, err := findNode(ctx, api, drained.GetId())
		switch state := node.GetState(); {
		case err != nil || node == nil || state == spindlev1.MemberState_MEMBER_STATE_STOPPED:
			return err
		case state == spindlev1.MemberState_MEMBER_STATE_DRAINING && node.GetLoad() == 0 && node.GetPendingCheckpoints() == 0:
			return nil
		case state == spindlev1.MemberState_MEMBER_STATE_LOST:
			return exit.Failed.Errorf("the node is lost, so nothing shows that it has finished its work")
		case time.Now().After(deadline):
			return exit.Failed.Errorf("after %s, the node has a load of %d, and %d checkpoints to upload: it goes on draining", f.wait, node.GetLoad(), node.GetPendingCheckpoints())
		}
	}
}

func resumeNode(ctx context.Context, api *client.Client, args []string) error {
	node, err := namedNode(ctx, api, args[0])
	if err == nil {
		_, err = api.Members.ResumeMember(ctx, &spindlev1.ResumeMemberRequest{MemberId: node.GetId()})
	}
	return err
}
