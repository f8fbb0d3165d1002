package thread

import (
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

const maxFormBytes = 256 << 10

// NoteMcpServer records how a server stands, if that is news.
func (l *Log) NoteMcpServer(status *spindlev1.McpServerStatus) {
	if !proto.Equal(l.McpServers[status.GetName()], status) {
		l.Add(&spindlev1.Event{Kind: &spindlev1.Event_McpServerChanged{McpServerChanged: status}})
	}
}

// ResetMcpServers has the next turn start every server anew.
func (l *Log) ResetMcpServers() {
	for _, name := range slices.Sorted(maps.Keys(l.McpServers)) {
		l.NoteMcpServer(&spindlev1.McpServerStatus{Name: name, State: spindlev1.McpServerState_MCP_SERVER_STATE_RESET})
	}
}

func (s *State) mcpServerChanged(status *spindlev1.McpServerStatus) {
	changed := map[string]*spindlev1.McpServerStatus{}
	maps.Copy(changed, s.McpServers)
	changed[status.GetName()], s.McpServers = status, changed
}

// checkForm refuses an answer to an elicitation that the server would, while the person can still correct it.
func checkForm(question *spindlev1.Question, answer *spindlev1.Answer) error {
	schema, given := gjson.Parse(question.GetMcpElicitation().GetSchema()), answer.GetContent().GetFields()
	if proto.Size(answer.GetContent()) > maxFormBytes {
		return fault.Invalid("content", "it is over %d KiB", maxFormBytes>>10)
	}
	fields := schema.Get("properties").Map()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if field, known := fields[name]; !known {
			return fault.Invalid("content", "the question has no field %.64q", name)
		} else if kind := field.Get("type").Str; !isOfType(given[name], kind) {
			return fault.Invalid("content", "the field %.64q takes a JSON %.16s", name, kind)
		}
	}
	for _, name := range schema.Get("required").Array() {
		if decision := answer.GetDecision(); given[name.Str] == nil && (decision == accept || decision == acceptForThread) {
			return fault.Invalid("content", "the field %.64q is required", name.Str)
		}
	}
	return nil
}

func isOfType(value *structpb.Value, kind string) bool {
	switch held := value.AsInterface().(type) {
	case string:
		return kind == "string"
	case float64:
		return kind == "number" || kind == "integer" && held == float64(int64(held))
	case bool:
		return kind == "boolean"
	case []any:
		return kind == "array"
	}
	return false
}
