package translate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
)

// A config is the overrides of Codex's config.toml that come with a request.
type config struct {
	model, effort string
	askUser       *bool
	networkAccess *bool
	writableRoots []string
	ignored       []string
}

func readConfig(given map[string]any) (c config, err error) {
	err = c.read("", given)
	return c, err
}

func (c *config) read(prefix string, table map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key, value := prefix+name, table[name]
		if inner, nested := value.(map[string]any); nested {
			if err := c.read(key+".", inner); err != nil {
				return err
			}
		} else if field := c.field(key); field != nil {
			if encoded, err := json.Marshal(value); err != nil || json.Unmarshal(encoded, field) != nil {
				return fmt.Errorf("config.%s cannot be %s", key, encoded)
			}
		} else if !isSoAlready(key, value) {
			c.ignored = append(c.ignored, "config."+key)
		}
	}
	return nil
}

func (c *config) field(key string) any {
	switch key {
	case "model":
		return &c.model
	case "model_reasoning_effort":
		return &c.effort
	case "tools.experimental_request_user_input.enabled":
		return &c.askUser
	case "sandbox_workspace_write.network_access":
		return &c.networkAccess
	case "sandbox_workspace_write.writable_roots":
		return &c.writableRoots
	}
	return nil
}

// ownFeatures are those of Codex's that Spindle has too, and cannot switch off.
var ownFeatures = []string{"features.shell_tool", "features.unified_exec", "features.request_permissions_tool", "tools.update_plan.enabled"}

// isSoAlready recognises a value that switches on what Spindle has, or off what it lacks.
func isSoAlready(key string, value any) bool {
	return value == nil || value == "disabled" || value == slices.Contains(ownFeatures, key)
}

func (c *config) applyTo(policy wire.SandboxPolicy) wire.SandboxPolicy {
	if policy.Type != "workspaceWrite" {
		return policy
	}
	if c.networkAccess != nil {
		policy.NetworkAccess = *c.networkAccess
	}
	if c.writableRoots != nil {
		policy.WritableRoots = c.writableRoots
	}
	return policy
}
