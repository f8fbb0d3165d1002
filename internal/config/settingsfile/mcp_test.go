package settingsfile_test

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func readServers(t *testing.T, source []byte) (_ *spindlev1.Policy, warnings []string, _ error) {
	t.Helper()
	doc, err := tomlfile.Parse("config.toml", bytes.NewReader(source))
	if err != nil {
		t.Fatal(err)
	}
	var reader settingsfile.Reader
	policy := reader.Policy(doc.Table)
	return policy, reader.Ignored(doc.Table), doc.Err()
}

func TestCodexsMcpServersLoadUnchanged(t *testing.T) {
	got, warnings, err := readServers(t, []byte(`
[mcp_servers.docs]
command = "npx"
args = ["-y", "docs"]
env = { MODE = "fast" }
env_vars = ["A", { name = "B", source = "local" }]
startup_timeout_ms = 1500
enabled_tools = []
omit_tools_from = ["code_mode"]
[mcp_servers."my.tracker"]
url = "https://tracker.example/mcp"
http_headers = { X-Team = "blue" }
scopes = ["read"]
oauth.client_id = "app"
required = true
tool_timeout_sec = 60
default_tools_approval_mode = "writes"
tools."issues.close".approval_mode = "prompt"
[[client_tools]]
name = "find"
input_schema = '{"type": "object"}'
[requirements.mcp_servers.docs]
identity = { command = "npx" }
`))
	want := &spindlev1.Policy{}
	if err := prototext.Unmarshal([]byte(`settings {
		mcp_servers { key: "docs" value { command: "npx" args: ["-y", "docs"] env { key: "MODE" value: "fast" } env_vars: ["A", "B"] startup_timeout_sec: 1.5 disabled_tools: "*" } }
		mcp_servers { key: "my.tracker" value {
			url: "https://tracker.example/mcp" http_headers { key: "X-Team" value: "blue" } scopes: "read" oauth { client_id: "app" } required: true tool_timeout_sec: 60
			default_tools_approval_mode: MCP_APPROVAL_MODE_WRITES tools { key: "issues.close" value { approval_mode: MCP_APPROVAL_MODE_PROMPT } }
		} }
		client_tools { name: "find" input_schema: '{"type": "object"}' }
	} requirements { mcp_servers { key: "docs" value { identity { command: "npx" } } } }`), want); err != nil {
		t.Fatal(err)
	}
	if err != nil || !proto.Equal(got, want) || len(warnings) != 1 || !strings.Contains(warnings[0], "omit_tools_from is ignored") {
		t.Fatalf("got %v, %q, %v", got, warnings, err)
	}
	written, _ := settingsfile.Marshal(got)
	if again, _, err := readServers(t, written); err != nil || !proto.Equal(again, want) {
		t.Errorf("%s reads as %v, %v", written, again, err)
	}
}

func TestBadMcpServersAreRefused(t *testing.T) {
	for keys, want := range map[string]string{
		`a = { command = "a", url = "https://a.example" }`:       "a.url cannot be set together with command",
		`a = { url = "https://a.example", args = ["b"] }`:        "a.url cannot be set together with args",
		`a = { url = "https://a.example", bearer_token = "b" }`:  "store the token as a secret",
		`a = { url = "ftp://a.example" }`:                        "must start with http",
		`a = { command = "a", env_vars = ["$(b)"] }`:             "is not valid",
		`a = { command = "a", env_vars = [1] }`:                  "must be a list of names",
		`a = { command = "a", tools.b.approval_mode = "never" }`: "use one of auto, prompt, writes, approve",
		`"a b" = { command = "a" }`:                              "is not valid",
	} {
		if _, _, err := readServers(t, []byte("[mcp_servers]\n"+keys)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}
