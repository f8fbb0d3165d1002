package binary_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/spindle/spindle/e2e/mcpserver"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func TestMcpServersOfAUsersConfig(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{scripted.CallIn("mcp__desk", "count", "{}")}
		}
		return scripted.Reply{scripted.Text("done")}
	}})
	args, _ := json.Marshal(mcpserver.Args())
	server := fmt.Sprintf("mcp_servers.desk={command = %q, args = %s}", mcpserver.Command, args)
	const approve = `mcp_servers.desk.tools.count.approval_mode="approve"`

	expect(t, user.Run("run", "-c", server, "count"), 0, "mcp__desk__count", "declined")
	expect(t, user.Run("run", "-c", server, "-c", approve, "count"), 0, "counted")
	expect(t, user.Run("run", "-c", `mcp_servers.gone.command="no-such-program"`, "count"), 0, "gone", "exited with code 127")

	dev := user.Dev("--allow-dir", user.Cwd)
	user.Env["SPINDLE_TOKEN"] = user.Key()
	_, turn := parseEvents(t, user.Run("run", "--bind", "--server", dev.Address, "--json", "-c", server, "-c", approve, "count"))
	thread := turn.GetThreadId()
	mcp := func(args ...string) rig.Result {
		return user.Run(append([]string{"mcp", "--server", dev.Address}, args...)...)
	}
	expect(t, mcp("list", thread), 0, "desk", "ready")
	expect(t, mcp("tools", thread), 0, "Adds one to the count.")
	expect(t, mcp("call", thread, "desk", "echo", `{"word": "hello"}`), 0, "hello")
	expectOneLine(t, mcp("call", thread, "desk", "echo", "[]"), 2, "JSON object")
	expectOneLine(t, mcp("call", thread, "other", "echo"), 2, "other")
	expect(t, mcp("reset", thread), 0)
	expect(t, mcp("connectors"), 0, "CONNECTOR")
}
