package binary_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

// commitAll makes a folder a repository, if it is none, and returns its new commit.
func commitAll(t *testing.T, dir string) string {
	t.Helper()
	git := exec.CommandContext(t.Context(), "sh", "-c", "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm m && git rev-parse HEAD")
	git.Dir, git.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	said, err := git.Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(said))
}

func TestPluginsFromAFolderARepositoryAndAMarketplace(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{scripted.Call("exec_command", map[string]any{"cmd": "echo found $(cat /skills/plugin-*/word)"})}
		}
		return scripted.Reply{scripted.Text("done")}
	}})
	write := func(dir, word string) string {
		user.Write(dir+"/.codex-plugin/plugin.json", `{"description": "Says a word."}`)
		return filepath.Dir(user.Write(dir+"/word", word+"\n"))
	}
	folder, repository := write("a", "folder"), write("b", "first")
	first := commitAll(t, repository)
	write("b", "second")
	commitAll(t, repository)
	write("market/plugins/c", "listed")
	user.Write("market/.agents/plugins/marketplace.json", fmt.Sprintf(`{"name": "shop", "plugins": [
		{"name": "c", "source": "./plugins/c", "policy": {"installation": "INSTALLED_BY_DEFAULT"}},
		{"name": "d", "source": {"source": "url", "url": "file://%s", "sha": %q}},
		{"name": "e", "source": {"source": "npm"}}, {"name": "up", "source": "./../a"}, {"name": "linked", "source": {"source": "local", "path": "./link"}}]}`, repository, first))
	market := filepath.Join(user.Dir, "market")
	if err := os.Symlink(folder, market+"/link"); err != nil {
		t.Fatal(err)
	}
	commitAll(t, market)

	dev := user.Dev("--allow-dir", user.Cwd)
	user.Env["SPINDLE_TOKEN"], user.Env["SPINDLE_SERVER"] = user.Key(), dev.Address
	plugin := func(args ...string) rig.Result { return user.Run(append([]string{"plugin"}, args...)...) }
	expectOneLine(t, plugin("install", folder, "--sha256", strings.Repeat("0", 64)), 2, "have the hash")
	expectOneLine(t, plugin("install", folder+"/word"), 2, "neither a folder nor a git URL")
	expect(t, plugin("install", folder), 0, "installed a@local")
	expect(t, user.Run("audit"), 0, "plugin_id=a@local")
	expect(t, plugin("install", "file://"+repository), 0, "installed b@local")
	expect(t, plugin("browse", market), 0, "c@shop", "default", `of the kind "npm"`)
	expect(t, plugin("install", "file://"+market), 0, "installed c@shop")
	expectOneLine(t, plugin("install", "file://"+market, "d", "up"), 2, "not a path within")
	expectOneLine(t, plugin("install", "file://"+market, "linked"), 2, "leads out of")
	expect(t, plugin("install", market, "d"), 0, "installed d@shop")
	expect(t, plugin("show", "d"), 0, first)
	user.Write("odd/.agents/plugins/marketplace.json", `{"name": "Our shop", "plugins": []}`)
	expectOneLine(t, plugin("install", user.Path("odd")), 2, `the name "Our shop" must have`)

	user.Write("b/hooks/hooks.json", `{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}`)
	write("b", "third")
	commitAll(t, repository)
	expect(t, user.Run("run", "--bind", "--server", dev.Address, "look"), 0, "found folder second listed first")
	expect(t, plugin("update", "d@shop"), 0, "up to date")
	expect(t, plugin("update", "b", "--trust-hooks"), 0, "installed b@local")
	expect(t, user.Run("hook", "list"), 0, "plugin  trusted")
	write("b", "fourth")
	commitAll(t, repository)
	refused := plugin("update", "b")
	expectOneLine(t, refused, 2, "its hooks would stop running")
	// The advice trusts the files that it was given for, and none that the source has by then.
	advice := regexp.MustCompile("`spindle (plugin update [^`]+)`").FindStringSubmatch(refused.Stderr)
	if advice == nil {
		t.Fatalf("there is no command in %q", refused.Stderr)
	}
	write("b", "fifth")
	commitAll(t, repository)
	expectOneLine(t, user.Run(strings.Fields(advice[1])...), 2, "have the hash")
	write("b", "fourth")
	commitAll(t, repository)
	expect(t, user.Run(strings.Fields(advice[1])...), 0, "installed b@local")

	if err := os.Symlink(repository+"/word", folder+"/stolen"); err != nil {
		t.Fatal(err)
	}
	expectOneLine(t, plugin("update", "a"), 2, "leads out of the plugin")
	expect(t, plugin("uninstall", "a"), 0)
	expectOneLine(t, plugin("show", "a"), 2, "no plugin")
	expect(t, plugin("list"), 0, "b@local", "Says a word.")
}
