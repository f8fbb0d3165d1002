package limits_test

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func manyCalls(c *trial) {
	// No call ends until the first has counted those that have started.
	calls := scripted.Reply{shell(`until [ $(ls | wc -l) -ge 15 ]; do sleep 0.05; done; sleep 0.5; echo others=$(ls | wc -l).; touch .counted`)}
	for i := range 19 {
		calls = append(calls, shell(fmt.Sprintf("touch %d; until [ -e .counted ]; do sleep 0.2; done", i)))
	}
	turn := c.turn(working(), calls)
	if outputs := c.heard.Load().Outputs(); len(outputs) != len(calls) {
		c.Errorf("there are %d results: %v", len(outputs), turn)
	} else {
		c.has(outputs[0].Text, "others=15.")
	}
}

func nestedArguments(c *trial) {
	call := scripted.Call("exec_command", `{"cmd":"true","x":`+nested("[", "", "]", 10_001)+`}`)
	c.has(c.told(working(), call), "depth")
}

func longOutput(c *trial) {
	const bytesPerToken, slack = 4, kib
	output := c.told(working(), shell("echo START; yes | head -c 50000000; echo END"))
	if c.has(output, "START", "END"); len(output) > 10_000*bytesPerToken+slack {
		c.Errorf("the model got %d bytes", len(output))
	}
}

func longDiff(c *trial) {
	turn := c.turn(working(), scripted.Reply{shell("seq 60000 >numbers")})
	if len(turn.GetDiffs()) != 1 || turn.GetDiffs()[0].GetPatch() != "" {
		c.Fatalf("want one diff, as a blob, got %.1000v", turn)
	}
	patch, err := c.Client.Patch(c.ctx, turn.GetThreadId(), turn.GetDiffs()[0])
	c.must(err)
	c.has(string(patch), "+1\n", "+60000\n")
}

func longInspection(c *trial) {
	seen, err := c.Client.Threads.InspectWorkspace(c.ctx, &spindlev1.InspectWorkspaceRequest{
		ThreadId: c.turn(working()).GetThreadId(), Command: "yes | head -c 50000000", Timeout: durationpb.New(rig.Patience),
	})
	c.must(err)
	if kept := len(seen.GetOutput()); kept > mib+kib || seen.GetOmittedBytes() < 50_000_000-mib {
		c.Errorf("%d bytes were kept, and %d omitted", kept, seen.GetOmittedBytes())
	}
}

func largeFiles(c *trial) {
	view := scripted.Call("view_image", map[string]any{"path": "/tmp/large.png"})
	c.has(c.told(working(), shell("truncate -s 65M /tmp/large.png"), view), fmt.Sprint(64*mib))
	patch := scripted.Patch(strings.Join([]string{"*** Begin Patch", "*** Update File: large", "@@", "+x", "*** End Patch"}, "\n"))
	c.has(c.told(working(), shell("truncate -s 257M large"), patch), "256 MiB")
}

func manyGrants(c *trial) {
	request, paths := working(), make([]string, 33)
	request.Settings = &spindlev1.Settings{Attended: new(true)}
	for i := range paths {
		paths[i] = fmt.Sprint("/srv/", i)
	}
	c.has(c.told(request, scripted.Call("exec_command", map[string]any{
		"cmd": "true", "sandbox_permissions": "with_additional_permissions",
		"additional_permissions": map[string]any{"file_system": map[string]any{"write": paths}},
	})), "at most 32 paths")
}

func laboriousPatch(c *trial) {
	patch := "*** Begin Patch\n" + strings.Repeat("*** Update File: /tmp/large\n@@\n+x\n", 17) + "*** End Patch"
	c.has(c.told(working(), shell("truncate -s 64M /tmp/large"), scripted.Patch(patch)), "more than 1024 MiB")
}
