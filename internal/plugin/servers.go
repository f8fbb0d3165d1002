package plugin

import (
	"encoding/json"
	"errors"
	"maps"
	"path"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/mcpserver"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (r *reader) addServers(m *manifest) error {
	usual := ".mcp.json"
	if m.portable {
		usual = "mcp.json"
	}
	parts, err := r.partsOf("mcpServers", m.McpServers, usual)
	if errors.Is(err, errTooMuchJSON) {
		return err
	} else if err != nil {
		r.warn("%v", err)
	}
	r.McpServers = map[string]*spindlev1.McpServer{}
	tried := 0
	for _, p := range parts {
		all := gjson.ParseBytes(p.source)
		if wrapped := all.Get("mcpServers"); wrapped.IsObject() {
			all = wrapped
		}
		for name, definition := range all.ForEach {
			if name.Str == "$schema" {
				continue
			} else if tried++; tried > maxServers {
				return errTooMuch
			}
			if server, err := r.server(p.name, name.Str, definition); err != nil {
				r.warn("the MCP server %.128q is left out: %v", name.Str, err)
			} else {
				r.McpServers[name.Str] = r.anchor(server, m.portable)
			}
		}
	}
	return nil
}

// server reads one as a document of its own, so that its mistakes are not its siblings'.
func (r *reader) server(file, name string, definition gjson.Result) (*spindlev1.McpServer, error) {
	keys, isObject := definition.Value().(map[string]any)
	if !isObject {
		return nil, errors.New("it must be a JSON object")
	}
	delete(keys, "type")
	rename(keys, "headers", "http_headers")
	if oauth, has := keys["oauth"].(map[string]any); has {
		rename(oauth, "clientId", "client_id")
	}
	alone, err := json.Marshal(map[string]any{name: keys})
	if err != nil {
		return nil, err
	}
	doc, err := tomlfile.ParseJSON(file, alone)
	if err != nil {
		return nil, err
	}
	var keyReader settingsfile.Reader // It has no folder, and so opens no file.
	server := keyReader.McpServers(doc.Table)[name]
	if doc.Err() != nil {
		return nil, doc.Err()
	} else if !mcpserver.IsWhole(server) {
		return nil, errors.New("it has neither a command nor a url")
	}
	for _, warning := range keyReader.Ignored() {
		r.warn("%s", warning)
	}
	return server, nil
}

func rename(keys map[string]any, from, to string) {
	if value, has := keys[from]; has && keys[to] == nil {
		keys[to] = value
		delete(keys, from)
	}
}

// anchor tells a program where its plugin is. A portable plugin's starts there, and any other in the workspace, unless it has a cwd.
func (r *reader) anchor(server *spindlev1.McpServer, portable bool) *spindlev1.McpServer {
	if server.GetCommand() == "" {
		return server
	}
	env := r.variables()
	var pairs []string
	for name, value := range env {
		pairs = append(pairs, "${"+name+"}", value)
	}
	expand := strings.NewReplacer(pairs...).Replace
	server.Command, server.Cwd = expand(server.GetCommand()), expand(server.GetCwd())
	for i, argument := range server.GetArgs() {
		server.Args[i] = expand(argument)
	}
	for name, value := range server.GetEnv() {
		server.Env[name] = expand(value)
	}
	if strings.HasPrefix(server.GetCommand(), "./") && (portable || server.GetCwd() == "") {
		server.Command = path.Join(r.GetRoot(), server.GetCommand())
	}
	if cwd := server.GetCwd(); !path.IsAbs(cwd) && (portable || cwd != "") {
		server.Cwd = path.Join(r.GetRoot(), cwd)
	}
	maps.Copy(env, server.GetEnv())
	server.Env = env
	return server
}
