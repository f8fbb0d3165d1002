package settingsfile

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxAtWork is the API's limit for the sub-agents that are at work at once.
const maxAtWork = 256

// features reads [features]. Codex's multi_agent_v2 may be a table, whose count of threads includes the root.
func (r *Reader) features(table tomlfile.Table, into *spindlev1.Settings) {
	const key, count = "multi_agent_v2", "max_concurrent_threads_per_session"
	into.Features = &spindlev1.Features{}
	codexSwitches(table, into)
	if _, isTable := table.Values()[key].(map[string]any); !isTable {
		r.message(table, into.GetFeatures())
		return
	}
	r.message(table, into.GetFeatures(), key)
	own := r.enter(table, key)
	if own.Has("enabled") {
		into.Features.MultiAgentV2 = new(own.Bool("enabled"))
	}
	if own.Has(count) {
		agentsOf(into).MaxConcurrentThreadsPerSession = int32(own.Int(count, 2, maxAtWork+1) - 1)
	}
}

func agentsOf(settings *spindlev1.Settings) *spindlev1.SubAgentSettings {
	settings.Agents = cmp.Or(settings.GetAgents(), &spindlev1.SubAgentSettings{})
	return settings.GetAgents()
}

// agents reads [agents], in which each table is a role.
func (r *Reader) agents(table tomlfile.Table) *spindlev1.SubAgentSettings {
	agents := &spindlev1.SubAgentSettings{}
	r.message(table, agents, "roles")
	if table.Has("max_threads") { // Older files have it.
		agents.MaxConcurrentThreadsPerSession = int32(table.Int("max_threads", 1, maxAtWork))
	}
	for _, name := range table.Keys() {
		if _, isTable := table.Values()[name].(map[string]any); isTable {
			addRole(table, name, agents, name, r.declaredRole(r.enter(table, name)))
		}
	}
	return agents
}

// addRole blames a key if the API would not take the role.
func addRole(table tomlfile.Table, key string, to *spindlev1.SubAgentSettings, name string, role *spindlev1.AgentRole) {
	proto.Merge(to, &spindlev1.SubAgentSettings{Roles: map[string]*spindlev1.AgentRole{name: role}})
	check(table, key, to)
}

// declaredRole reads a role's table over the file that it names. Without a folder, that is left to whoever reads the folder "agents".
func (r *Reader) declaredRole(table tomlfile.Table) *spindlev1.AgentRole {
	role := &spindlev1.AgentRole{}
	if name, _ := table.Values()["config_file"].(string); r.Dir == "" && filepath.Dir(name) == "agents" {
		table.Text("config_file")
	} else if r.Dir != "" && table.Has("config_file") {
		file, err := r.roleFile(r.path(table.Text("config_file")))
		if err != nil {
			table.Fail("config_file", "cannot be used: %v", err)
		}
		for _, only := range file.GetRoles() {
			role = only
		}
	}
	proto.Merge(role, r.role(table))
	return role
}

func (r *Reader) role(table tomlfile.Table) *spindlev1.AgentRole {
	role := &spindlev1.AgentRole{}
	if r.message(table, role, "skills"); table.Has("skills") {
		role.Skills = r.skills(r.enter(table, "skills"))
	}
	return role
}

// Role reads a file that defines one. Unless it has a name, that is the file's.
func (r *Reader) Role(doc *tomlfile.Document, path string) *spindlev1.SubAgentSettings {
	agents := &spindlev1.SubAgentSettings{}
	r.inner = append(r.inner, doc.Table)
	addRole(doc.Table, "name", agents, cmp.Or(doc.Text("name"), strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))), r.role(doc.Table))
	return agents
}

func (r *Reader) roleFile(path string) (*spindlev1.SubAgentSettings, error) {
	r.roleFiles = append(r.roleFiles, filepath.Clean(path))
	doc, err := tomlfile.Open(path)
	if err != nil {
		return nil, err
	}
	agents := r.Role(doc, path)
	return agents, doc.Err()
}

// AddRoleFiles adds the roles of a folder, which need not exist, to a layer. It leaves out the files that a role has named.
func (r *Reader) AddRoleFiles(to *spindlev1.Settings, dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); strings.EqualFold(filepath.Ext(path), ".toml") && !slices.Contains(r.roleFiles, path) {
			agents, err := r.roleFile(path)
			if err != nil {
				return err
			}
			proto.Merge(agentsOf(to), agents)
		}
	}
	return err
}
