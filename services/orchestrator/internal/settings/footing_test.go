package settings

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	commandGuard = `hooks {event: HOOK_EVENT_PRE_TOOL_USE command: "guard"} `
	mcpGuard     = `hooks {event: HOOK_EVENT_PRE_TOOL_USE mcp_tool {server: "s" tool: "guard"}} `
)

func stackOf(t *testing.T, operator, tenant, thread string) stack {
	settings := func(text string) *spindlev1.Settings { return parse(t, &spindlev1.Settings{}, text) }
	return stack{operator: &spindlev1.Policy{Settings: settings(operator)}, tenant: &spindlev1.Policy{Settings: settings(tenant)}, thread: settings(thread)}
}

func TestAThreadCannotSwitchOffItsTenantsHook(t *testing.T) {
	const off, on = "features {hooks: false}", "features {hooks: true}"
	for _, test := range []struct {
		operator, tenant, thread string
		left                     int
	}{{off, on, off, 1}, {off, `clear: "features.hooks"`, off, 1}, {"", "", off, 1}, {off, "", "", 0}, {off, "", off, 0}, {"", off, off, 0}} {
		c, err := stackOf(t, test.operator, commandGuard+test.tenant, commandGuard+test.thread).compose()
		if err != nil {
			t.Fatal(err)
		} else if hooks := c.merged.GetHooks(); len(hooks) != test.left {
			t.Errorf("%+v leaves %v", test, hooks)
		}
	}
}

func TestAManagedHookKeepsItsFooting(t *testing.T) {
	const server, variables = `mcp_servers {key: "s" value {command: "own"}} `, `shell_environment_policy {set {key: "A" value: "own"}} `
	const other = `mcp_servers {key: "s" value {command: "other"}} `
	for _, test := range []struct{ tenant, thread, want string }{
		{mcpGuard + server + variables, "", ""},
		{commandGuard + server, other, ""},
		{mcpGuard + server, other, `footing {mcp_server {command: "own"}}`},
		{mcpGuard + server, `mcp_servers {key: "s" value {enabled: false}}`, `footing {mcp_server {command: "own"}}`},
		{mcpGuard + server, `clear: "mcp_servers"`, `footing {mcp_server {command: "own"}}`},
		{mcpGuard, other, "footing {}"},
		{commandGuard, variables, "footing {}"},
		{commandGuard + variables, `shell_environment_policy {set {key: "A" value: "other"}}`, "footing {" + variables + "}"},
		{"", `hooks {event: HOOK_EVENT_STOP command: "own" footing {}}`, ""},
	} {
		c, err := stackOf(t, "", test.tenant, test.thread).compose()
		if err != nil {
			t.Fatal(err)
		} else if got := c.merged.GetHooks()[0].GetFooting(); !proto.Equal(got, parse(t, &spindlev1.Hook{}, test.want).GetFooting()) {
			t.Errorf("%+v gives %v", test, got)
		}
	}
}

func TestFootingsAreBounded(t *testing.T) {
	captest.Cap(t)
	const variables = `shell_environment_policy {set {key: "A" value: "own"}}`
	large := strings.Repeat(commandGuard, 33) + `shell_environment_policy {set {key: "B" value: "` + strings.Repeat("b", 32<<10) + `"}}`
	if _, err := stackOf(t, "", large, variables).compose(); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("footings past their limit give %v", err)
	}
}

func TestATokenURLIsHeldToTheAllowedHosts(t *testing.T) {
	requirements := []*spindlev1.Requirements{{AllowedHosts: []string{"wiki.test"}}, nil}
	for host, allowed := range map[string]bool{"wiki.test": true, "other.test": false} {
		server := &spindlev1.McpServer{Url: "https://wiki.test/mcp", Oauth: &spindlev1.McpOauth{TokenUrl: "https://" + host + "/token"}}
		if err := CheckMcpServer("s", server, requirements); (err == nil) != allowed {
			t.Errorf("a token URL at %s gives %v", host, err)
		}
	}
}
