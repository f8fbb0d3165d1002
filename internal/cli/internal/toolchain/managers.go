package toolchain

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// manager mounts pyenv, or one of its kin, if dir is its shims. They work from a read-only root.
func (d *detector) manager(dir string) {
	root := filepath.Dir(dir)
	if filepath.Base(dir) != "shims" || !has(root, "versions") {
		return
	}
	for _, name := range []string{"pyenv", "rbenv", "nodenv", "goenv"} {
		if variable := strings.ToUpper(name) + "_ROOT"; root == d.folder(variable, "."+name) {
			d.mountParts(root, "shims", "versions", "version", "bin", "libexec", name+".d")
			d.env[variable] = root
		}
	}
}

// mountParts mounts some of a manager's root, whose folders have an install in each entry.
func (d *detector) mountParts(root string, parts ...string) {
	for _, part := range parts {
		d.mount(filepath.Join(root, part), 1)
	}
}

// replaceShims puts on the PATH, in place of the shims of asdf, mise or Volta, the tools that
// they would choose here. These managers need their own settings and state, which may hold secrets.
func (d *detector) replaceShims(dir string) bool {
	root := filepath.Dir(dir)
	switch {
	case filepath.Base(dir) == "shims" && has(root, "installs"):
		d.useVersions(filepath.Join(root, "installs"), d.toolVersions())
	case filepath.Base(dir) == "bin" && has(root, "tools/image"):
		d.useVersions(filepath.Join(root, "tools/image"), d.voltaVersions(root))
	default:
		return false
	}
	return true
}

func (d *detector) useVersions(installs string, versions map[string]string) {
	// In reverse, Volta's npm comes before the one that node brings.
	for _, tool := range slices.Backward(slices.Sorted(maps.Keys(versions))) {
		name := strings.NewReplacer(":", "-", "/", "-").Replace(tool) + "/" + versions[tool]
		root := realPath(filepath.Join(installs, name))
		if versions[tool] == "" || strings.Contains(name, "..") || root == "" {
			continue
		}
		for _, bin := range []string{"go/bin", "bin", "."} {
			if dir := filepath.Join(root, bin); isDir(dir) {
				if d.mount(root, 0); d.visible(dir) {
					d.appendPath(dir)
				}
				break
			}
		}
	}
}

// toolVersions reads the user's choices for asdf and mise, and over them the workspace's.
func (d *detector) toolVersions() map[string]string {
	versions := miseVersions(filepath.Join(d.folder("XDG_CONFIG_HOME", ".config"), "mise/config.toml"))
	for _, dir := range []string{d.home, d.workspace} {
		for tool, list := range settings(filepath.Join(dir, ".tool-versions"), " ") {
			versions[tool] = firstWord(list)
		}
		maps.Copy(versions, miseVersions(filepath.Join(dir, "mise.toml")))
		maps.Copy(versions, miseVersions(filepath.Join(dir, ".mise.toml")))
	}
	for asdf, mise := range map[string]string{"nodejs": "node", "golang": "go"} {
		if versions[asdf] != "" && versions[mise] == "" {
			versions[mise] = versions[asdf]
		}
	}
	return versions
}

func miseVersions(path string) map[string]string {
	var config struct{ Tools map[string]any }
	_ = toml.Unmarshal([]byte(head(path, maxSettingsBytes)), &config) // A broken file chooses nothing.
	versions := map[string]string{}
	for tool, choice := range config.Tools {
		if list, ok := choice.([]any); ok && len(list) > 0 {
			choice = list[0]
		}
		if table, ok := choice.(map[string]any); ok {
			choice = table["version"]
		}
		versions[tool], _ = choice.(string)
	}
	return versions
}

func (d *detector) voltaVersions(root string) map[string]string {
	var user struct {
		Node       struct{ Runtime, Npm string }
		Yarn, Pnpm string
	}
	var project struct{ Volta map[string]string }
	_ = json.Unmarshal([]byte(head(filepath.Join(root, "tools/user/platform.json"), maxSettingsBytes)), &user) // A broken file chooses nothing.
	_ = json.Unmarshal([]byte(head(filepath.Join(d.workspace, "package.json"), maxSettingsBytes)), &project)
	versions := map[string]string{"node": user.Node.Runtime, "npm": user.Node.Npm, "yarn": user.Yarn, "pnpm": user.Pnpm}
	maps.Copy(versions, project.Volta)
	return versions
}
