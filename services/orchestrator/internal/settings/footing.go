package settings

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
)

// maxFootingBytes bounds those of all hooks together, since each has its own copy.
const maxFootingBytes = 1 << 20

// A stage is what hooks depend on, as it stood after a layer. Later layers must not undo an earlier one's hooks by changing it.
type stage struct {
	layer     spindlev1.Layer
	hooksOff  bool
	variables *spindlev1.ShellEnvironmentPolicy
	servers   map[string]*spindlev1.McpServer
}

// noteStage keeps one stage for each layer, from the first that has hooks.
func (c *composition) noteStage(layer spindlev1.Layer) {
	if len(c.merged.GetHooks()) > 0 {
		c.stages = append(slices.DeleteFunc(c.stages, func(s stage) bool { return s.layer == layer }),
			stage{layer, HooksOff(c.merged), proto.CloneOf(c.merged.GetShellEnvironmentPolicy()), maps.Clone(c.merged.GetMcpServers())})
	}
}

// hooksOffSince reports whether hooks were off after a layer, and after every later one.
func (c *composition) hooksOffSince(layer spindlev1.Layer) bool {
	return !slices.ContainsFunc(c.stages, func(s stage) bool { return s.layer >= layer && !s.hooksOff })
}

// giveHooksFootings has each managed hook keep the variables and the server of its own layer, where later ones have changed them.
func (c *composition) giveHooksFootings() error {
	bytes := 0
	for _, then := range c.stages {
		if then.layer >= spindlev1.Layer_LAYER_PROJECT {
			continue
		}
		sameVariables := proto.Equal(then.variables, c.merged.GetShellEnvironmentPolicy())
		for _, h := range c.merged.GetHooks() {
			name := h.GetMcpTool().GetServer()
			if h.GetSource() != hookSources[then.layer] || sameVariables && proto.Equal(then.servers[name], c.merged.GetMcpServers()[name]) {
				continue
			}
			h.Footing = &spindlev1.HookFooting{ShellEnvironmentPolicy: then.variables, McpServer: then.servers[name]}
			if bytes += proto.Size(h.GetFooting()); bytes > maxFootingBytes {
				return fault.Invalid("hooks", "the variables and MCP servers that they keep from later layers' changes may have %d MiB together", maxFootingBytes>>20)
			}
		}
	}
	return nil
}
