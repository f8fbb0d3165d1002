package executor_test

import (
	"strings"
	"testing"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// shellServer gives every request one result, which suits them all.
const shellServer = `while read -r line; do
	[[ $line = *'"quit"'* ]] && { head -c 100000 /dev/zero | tr '\0' . >&2; echo goodbye >&2; exit 3; }
	[[ $line =~ \"id\":([0-9]+) ]] && echo '{"jsonrpc":"2.0","id":'${BASH_REMATCH[1]}',"result":{"protocolVersion":"2025-11-25",` +
	`"capabilities":{},"serverInfo":{"name":"s","version":"1"},"tools":[],"content":[{"type":"text","text":"'$(<word)'"}]}}'
done`

func TestAnMcpServerRunsOnEachRuntime(t *testing.T) {
	t.Parallel()
	onEachRuntime(t, func(t *testing.T, n *node) {
		a := n.agent(nil)
		a.run("echo shared >word")
		call := func(tool string) *executorv1.CallMcpResponse {
			response, err := a.CallMcp(t.Context(), &executorv1.CallMcpRequest{
				Scope: a.scope(), Call: a.newCall(),
				Server: &executorv1.McpTarget{Name: "s", DefinitionSha256: "one", Definition: &spindlev1.McpServer{
					Command: "bash", Args: []string{"-c", shellServer}, StartupTimeoutSec: patience.Seconds(), ToolTimeoutSec: patience.Seconds(),
				}},
				Request: &executorv1.McpRequest{Kind: &executorv1.McpRequest_Tool{Tool: &executorv1.McpToolCall{Name: tool, Arguments: []byte("{}")}}},
			})
			check(t, err)
			return response
		}
		for range 2 {
			if response := call("read"); !strings.Contains(string(response.GetResult()), "shared") {
				t.Fatalf("the call gave %v", response)
			}
			if lost := call("quit").GetLost(); !strings.Contains(lost, "exited with code 3") || !strings.HasSuffix(lost, "goodbye") {
				t.Fatalf("a server that quit gave %q", lost)
			}
		}
	})
}
