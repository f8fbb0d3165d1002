package translate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
)

// A config is the overrides of Codex's config.toml that come with a request.
type config struct {
	model, provider, effort, sandbox string
	networkAccess                    *bool
	writableRoots                    []string
	// settings has the rest.
	settings *spindlev1.Settings
	servers  serverTable
	ignored  []string
}

func readConfig(given map[string]any) (c config, err error) {
	c.settings, c.servers = &spindlev1.Settings{}, serverTable{}
	if err := c.read("", given); err != nil {
		return c, err
	}
	if err := c.readServers(); err != nil {
		return c, fmt.Errorf("config.%w", err)
	}
	return c, nil
}

func (c *config) read(prefix string, table map[string]any) error {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key, value := prefix+name, table[name]
		if c.servers.take(key, value) {
			continue
		}
		if inner, nested := value.(map[string]any); nested {
			if err := c.read(key+".", inner); err != nil {
				return err
			}
		} else if field := c.field(key); field != nil {
			if encoded, err := json.Marshal(value); err != nil || json.Unmarshal(encoded, field) != nil {
				return fmt.Errorf("config.%s cannot be %s", key, encoded)
			}
		} else if err := c.readSetting(key, value); err != nil {
			return fmt.Errorf("config.%w", err)
		}
	}
	return nil
}

// readSetting takes any key of Spindle's own config.toml, except those for which the protocol has parameters.
func (c *config) readSetting(key string, value any) error {
	if value == nil {
		return nil
	}
	switch given, err := settingsfile.Override("", key, asInTOML(value)); {
	case err != nil && !errors.Is(err, settingsfile.ErrNoSetting):
		return err
	case err == nil && given.GetPermissions() == nil && len(given.GetClear()) == 0 && given.GetCwd() == "":
		proto.Merge(c.settings, given)
	case !isSoAlready(key, value):
		c.ignored = append(c.ignored, "config."+key)
	}
	return nil
}

// under returns the overrides with the config's values for the parameters that they leave out.
func (c *config) under(asked *wire.Overrides) *wire.Overrides {
	all := *asked
	all.Model, all.ModelProvider, all.Effort = cmp.Or(all.Model, c.model), cmp.Or(all.ModelProvider, c.provider), cmp.Or(all.Effort, c.effort)
	if all.Permissions == "" {
		all.Sandbox = cmp.Or(all.Sandbox, c.sandbox)
	}
	return &all
}

func (c *config) field(key string) any {
	switch key {
	case "model":
		return &c.model
	case "model_reasoning_effort":
		return &c.effort
	case "tools.experimental_request_user_input.enabled":
		return &c.settings.AskUser
	case "model_provider":
		return &c.provider
	case "sandbox_mode":
		return &c.sandbox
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
	return value == "disabled" || value == slices.Contains(ownFeatures, key)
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
