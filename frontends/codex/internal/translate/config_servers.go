package translate

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/config/settingsfile"
)

const serversKey = "mcp_servers"

// A serverTable gathers the keys of mcp_servers, whether dotted or nested, since a server can only be read whole.
type serverTable map[string]any

// take reports whether a key is one of those.
func (t serverTable) take(key string, value any) bool {
	path := strings.Split(key, ".")
	if path[0] == serversKey {
		put(t, path, value)
	}
	return path[0] == serversKey
}

func put(table map[string]any, path []string, value any) {
	for _, name := range path[:len(path)-1] {
		inner, is := table[name].(map[string]any)
		if !is {
			inner = map[string]any{}
			table[name] = inner
		}
		table = inner
	}
	name := path[len(path)-1]
	if inner, nested := value.(map[string]any); nested {
		for _, key := range slices.Sorted(maps.Keys(inner)) {
			put(table, []string{name, key}, inner[key])
		}
	} else if value != nil {
		table[name] = asInTOML(value)
	}
}

// asInTOML makes an integer of a whole number.
func asInTOML(value any) any {
	if number, is := value.(float64); is && number == math.Trunc(number) {
		return int64(number)
	}
	return value
}

func (c *config) readServers() error {
	if len(c.servers) == 0 {
		return nil
	}
	given, ignored, err := settingsfile.OverrideTable("", serversKey, c.servers[serversKey])
	c.settings.McpServers = given.GetMcpServers()
	for _, key := range ignored {
		c.ignored = append(c.ignored, "config."+key)
	}
	return err
}
