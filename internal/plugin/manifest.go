package plugin

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/text"
)

const (
	// portableManifest counts only if it names portableSchema.
	portableManifest, portableSchema = "plugin.json", "https://agent-plugins.org/schemas/"
	codexManifest                    = ".codex-plugin/plugin.json"
)

// Manifests are where a plugin's may be. The first that is there counts.
var Manifests = []string{portableManifest, codexManifest, ".claude-plugin/plugin.json", ".cursor-plugin/plugin.json"}

type manifest struct {
	Name        string   `json:"name"`
	Version     string   `json:"version"`
	Description string   `json:"description"`
	Keywords    []string `json:"keywords"`
	Skills      entries  `json:"skills"`
	Commands    entries  `json:"commands"`
	McpServers  entries  `json:"mcpServers"`
	codexParts

	path     string
	portable bool
}

// codexParts are those that the portable format leaves to an extension.
type codexParts struct {
	Hooks     entries `json:"hooks"`
	Apps      any     `json:"apps"`
	Interface struct {
		DisplayName      string `json:"displayName"`
		ShortDescription string `json:"shortDescription"`
	} `json:"interface"`
}

// entries are a key's one value, or those in its list. Each is a path or an object.
type entries []gjson.Result

func (e *entries) UnmarshalJSON(data []byte) error {
	*e = gjson.Parse(string(data)).Array()
	return nil
}

func (r *reader) manifest() (*manifest, error) {
	for _, name := range Manifests {
		if file := r.file(name); file == nil {
			continue
		} else if name != portableManifest {
			m := &manifest{path: name}
			return m, r.decode(name, m)
		} else if content, _ := text.FromFile(file.GetData()); strings.Contains(content, portableSchema) {
			return r.portable()
		}
	}
	return nil, fmt.Errorf("there is no manifest, such as %s", codexManifest)
}

func (r *reader) decode(name string, into any) error {
	source, err := r.source(name)
	if err != nil {
		return err
	}
	return Decode(name, source, into)
}

// portable reads a manifest of the Agent Plugins format, whose skills and servers have fixed places.
func (r *reader) portable() (*manifest, error) {
	var whole struct {
		manifest
		Extensions map[string]json.RawMessage `json:"extensions"`
	}
	if err := r.decode(portableManifest, &whole); err != nil {
		return nil, err
	}
	m := &manifest{Name: whole.Name, Version: whole.Version, Description: whole.Description, Keywords: whole.Keywords, path: portableManifest, portable: true}
	if extension := whole.Extensions["com.openai"]; extension != nil {
		return m, Decode(portableManifest, extension, &m.codexParts)
	} else if r.file(codexManifest) != nil {
		return m, r.decode(codexManifest, &m.codexParts)
	}
	return m, nil
}

// A part is a JSON object that a manifest holds or names.
type part struct {
	name   string
	source []byte
}

// partsOf returns a key's objects, or else the one in its usual file, if there is that.
func (r *reader) partsOf(key string, given entries, usual string) (parts []part, _ error) {
	if len(given) == 0 && r.file(usual) != nil {
		given = entries{{Type: gjson.String, Str: usual}}
	}
	for i, entry := range given {
		if entry.IsObject() {
			parts = append(parts, part{fmt.Sprintf("plugin.json#%s[%d]", key, i), []byte(entry.Raw)})
			continue
		}
		name, err := Within(entry.Str)
		var source []byte
		if err == nil {
			source, err = r.source(name)
		}
		if err != nil {
			return nil, fmt.Errorf("its %s cannot be read: %w", key, err)
		}
		parts = append(parts, part{name, source})
	}
	return parts, nil
}
