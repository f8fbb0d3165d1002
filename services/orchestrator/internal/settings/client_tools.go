package settings

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/toolschema"
)

const maxClientToolBytes = 512 << 10

// reservedNamespaces are those that providers keep for themselves, or that Spindle's own tools have.
var reservedNamespaces = strings.Fields(`api_tool browser clock collaboration computer container file_search functions image_gen memories
	multi_agent_v1 multi_tool_use python python_user_visible submodel_delegator terminal tool_search web`)

func checkClientTools(tools []*spindlev1.ClientTool) error {
	if proto.Size(&spindlev1.Settings{ClientTools: tools}) > maxClientToolBytes {
		return fault.Invalid("client_tools", "they may have %d KiB together", maxClientToolBytes>>10)
	}
	seen := map[string]bool{}
	for i, tool := range tools {
		field, name := fmt.Sprintf("client_tools[%d]", i), toolname.Of(tool)
		switch _, err := toolschema.Fit(tool.GetInputSchema()); {
		case err != nil:
			return fault.Invalid(field+".input_schema", "it %v", err)
		case seen[name]:
			return fault.Invalid(field, "there is another tool %s", name)
		case strings.HasPrefix(name+"__", "mcp__") || slices.Contains(reservedNamespaces, tool.GetNamespace()):
			return fault.Invalid(field, "the name %s is reserved: choose another name or namespace", name)
		case tool.GetDeferLoading() && tool.GetNamespace() == "":
			return fault.Invalid(field, "a deferred tool needs a namespace")
		}
		seen[name] = true
	}
	return nil
}
