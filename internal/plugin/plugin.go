// Package plugin knows what a plugin is made of: a folder whose manifest names skills, MCP servers and hooks.
// It reads only the files that it is given.
package plugin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// Local ends the id of a plugin that is from no marketplace.
	Local = "local"
	// dataRoot has a folder for each plugin to write in.
	dataRoot = "/tmp/plugin-data"

	// What a plugin may define. Every node keeps all of it in memory.
	maxSkills, maxServers, maxHooks = 256, 64, 256
	maxDefinedBytes                 = 256 << 10
	// maxParsedBytes bounds its JSON files together, each as often as it is named.
	maxParsedBytes = 1 << 20

	maxWarnings, maxShownChars, maxKeywords = 32, 1024, 32
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

// A reader fills in a plugin from its files.
type reader struct {
	*spindlev1.Plugin
	parsedBytes int
}

// Load checks the files of a request, and returns the plugin that they are. A skill or a server that is broken costs only itself,
// and leaves a warning. A broken file of hooks is an error, since one of them may be a guard.
func Load(request *spindlev1.InstallPluginRequest) (*spindlev1.Plugin, error) {
	r := reader{Plugin: &spindlev1.Plugin{Source: request.GetSource(), Files: skill.Sorted(request.GetFiles())}}
	var err error
	if r.Sha256, r.Size, err = skill.Measure(skill.OfPlugin, r.GetFiles()); err != nil {
		return nil, err
	} else if pinned := request.GetSha256(); pinned != "" && pinned != r.GetSha256() {
		return nil, fmt.Errorf("its files have the hash %s, and not %s", r.GetSha256(), pinned)
	}
	m, err := r.manifest()
	if err != nil {
		return nil, err
	}
	if err := r.describe(m, request.GetDefaultName()); err != nil {
		return nil, err
	}
	if err := cmp.Or(r.addSkills(m), r.addServers(m), r.addHooks(m, request.GetTrustHooks())); err != nil {
		return nil, err
	}
	if m.Apps != nil || r.file(".app.json") != nil {
		r.warn("its apps are left out: offer each as a connector")
	}
	return r.Plugin, r.checkSize()
}

// CheckName is for the name that a file gives to a plugin or a marketplace.
func CheckName(name, file string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("the name %.128q must have 1 to 64 letters from A to Z, digits, dots, dashes and underscores: set one in %s", name, file)
	}
	return nil
}

func (r *reader) describe(m *manifest, defaultName string) error {
	r.Name = cmp.Or(strings.TrimSpace(m.Name), defaultName)
	if err := CheckName(r.GetName(), m.path); err != nil {
		return err
	}
	if r.GetSource().GetMarketplace() != "" && cmp.Or(defaultName, r.GetName()) != r.GetName() {
		return fmt.Errorf("%s names it %s, and its marketplace %.128q", m.path, r.GetName(), defaultName)
	}
	r.Id = r.GetName() + "@" + cmp.Or(r.GetSource().GetMarketplace(), Local)
	r.Root = path.Join(skill.Root, skill.FolderOf("plugin-"+r.GetName(), r.GetSha256()))
	r.Version, r.DisplayName = cmp.Or(shown(m.Version), Local), shown(m.Interface.DisplayName)
	r.Description = shown(cmp.Or(m.Description, m.Interface.ShortDescription))
	for _, keyword := range m.Keywords[:min(len(m.Keywords), maxKeywords)] {
		r.Keywords = append(r.Keywords, shown(keyword))
	}
	return nil
}

func (r *reader) checkSize() error {
	defined := &spindlev1.Plugin{Skills: r.GetSkills(), McpServers: r.GetMcpServers(), Hooks: r.GetHooks()}
	if len(r.GetSkills()) > maxSkills || len(r.GetMcpServers()) > maxServers || len(r.GetHooks()) > maxHooks || proto.Size(defined) > maxDefinedBytes {
		return errTooMuch
	}
	return nil
}

var errTooMuch = fmt.Errorf("a plugin may have %d skills, %d MCP servers and %d hooks, whose descriptions and definitions may come to %d KiB",
	maxSkills, maxServers, maxHooks, maxDefinedBytes>>10)

// variables are those that a plugin's commands and servers get.
func (r *reader) variables() map[string]string {
	data := path.Join(dataRoot, r.GetId())
	return map[string]string{"PLUGIN_ROOT": r.GetRoot(), "CLAUDE_PLUGIN_ROOT": r.GetRoot(), hook.DataVariable: data, "CLAUDE_PLUGIN_DATA": data}
}

func (r *reader) file(name string) *spindlev1.SkillFile { return skill.Find(r.GetFiles(), name) }

var errTooMuchJSON = fmt.Errorf("a plugin's manifest and its files of servers and hooks may have %d MiB together", maxParsedBytes>>20)

// source returns the text of one of the plugin's JSON files.
func (r *reader) source(name string) ([]byte, error) {
	file := r.file(name)
	if file == nil {
		return nil, fmt.Errorf("there is no file %q", name)
	} else if r.parsedBytes += len(file.GetData()); r.parsedBytes > maxParsedBytes {
		return nil, errTooMuchJSON
	}
	content, _ := text.FromFile(file.GetData())
	_, err := tomlfile.ParseJSON(name, file.GetData()) // It says on which line a mistake is.
	return []byte(content), err
}

func (r *reader) warn(format string, args ...any) {
	if len(r.GetWarnings()) < maxWarnings {
		r.Warnings = append(r.Warnings, shown(fmt.Sprintf(format, args...)))
	}
}

func shown(given string) string { return skill.Shorten(text.OneLine(given), maxShownChars) }

// Within returns the place in a folder that a manifest or a marketplace means by a path, such as "./skills/".
func Within(given string) (string, error) {
	if name := path.Clean(given); given != "" && fs.ValidPath(name) && !strings.Contains("/"+given+"/", "/../") {
		return name, nil
	}
	return "", fmt.Errorf("%.256q is not a path within the folder, such as ./skills", given)
}

// Decode reads a JSON object, and names a key that has the wrong type.
func Decode(name string, source []byte, into any) error {
	err := json.Unmarshal(source, into)
	if mismatch, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return fmt.Errorf("%s: %s cannot be a JSON %s", name, cmp.Or(mismatch.Field, "it"), mismatch.Value)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
