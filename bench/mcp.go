package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spindle/spindle/e2e/mcpserver"
	"github.com/spindle/spindle/internal/scripted"
)

// catalogTools is the size of the large catalog, and catalogCost how many times dearer it may make a step.
const catalogTools, catalogCost = 1000, 1.2

// newThreadWithServer returns a thread that has one MCP server, named "bench". A turn fails without it.
func (t *trial) newThreadWithServer(ctx context.Context, mode ...string) (*thread, error) {
	th, err := t.newThread(ctx)
	if err != nil {
		return nil, err
	}
	th.config = object{"mcp_servers.bench": object{
		"command": mcpserver.Command, "args": mcpserver.Args(mode...), "cwd": th.dir, "required": true, "default_tools_approval_mode": "approve",
	}}
	return th, nil
}

// mcpSteps divides a whole turn among its calls of a server that is running. Each has the effect of a command.
func (t *trial) mcpSteps(ctx context.Context) (float64, error) {
	th, err := t.newThreadWithServer(ctx)
	if err != nil {
		return 0, err
	}
	took, err := median(t.repeats(7), func() (time.Duration, error) {
		th.commands += t.steps
		return t.complete(ctx, th, t.newTurn(slices.Repeat([]scripted.Reply{{scripted.CallIn("mcp__bench", "count", "{}")}}, t.steps)...))
	})
	return took / float64(t.steps), err
}

// catalogGrowth returns how much more a command's step costs in a thread with a large catalog. The two threads take turns, so that drift meets both.
func (t *trial) catalogGrowth(ctx context.Context) (float64, error) {
	without, err := t.newThread(ctx)
	if err != nil {
		return 0, err
	}
	with, err := t.newThreadWithServer(ctx, "many", strconv.Itoa(catalogTools))
	if err != nil {
		return 0, err
	}
	samples, usual := t.repeats(21), []time.Duration{}
	took, err := median(samples, func() (time.Duration, error) {
		bare, err := t.complete(ctx, without, t.commandTurn(without, t.steps))
		if usual = append(usual, bare); err != nil {
			return 0, err
		}
		return t.complete(ctx, with, t.commandTurn(with, t.steps))
	})
	if err != nil {
		return 0, err
	}
	base := slices.Sorted(slices.Values(usual[len(usual)-samples:]))[samples/2].Seconds()
	t.note = fmt.Sprintf("a step took %s, and %s with %d tools", seconds(base/float64(t.steps)), seconds(took/float64(t.steps)), catalogTools)
	return took / base, nil
}
