package toolchain

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
)

func TestLayouts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		build        func(m *machine)
		variables    string
		script, want string
	}{
		"fnm's link for one shell": {func(m *machine) {
			m.tool(".local/share/fnm/node-versions/v22/installation", "node", "22")
			m.link(".local/state/fnm_multishells/1", "~/.local/share/fnm/node-versions/v22/installation")
		}, "PATH=~/.local/state/fnm_multishells/1/bin", "node", "22"},

		"sdkman": {func(m *machine) {
			m.tool(".sdkman/candidates/java/21", "java", "21")
			m.link(".sdkman/candidates/java/current", "21")
			m.tool(".sdkman/candidates/maven/3", "mvn", "3")
			m.secrets(".sdkman/candidates/maven/3/conf/settings.xml")
		}, "PATH=~/.sdkman/candidates/maven/3/bin JAVA_HOME=~/.sdkman/candidates/java/current", "$JAVA_HOME/bin/java; mvn", "213"},

		"conda": {func(m *machine) {
			m.tool("conda", "conda", "base")
			m.tool("conda/envs/ml", "python", "ml")
			m.link("conda/condabin/conda", "../bin/conda")
			m.secrets("conda/.condarc", "conda/envs/ml/pip.conf")
		}, "PATH=~/conda/envs/ml/bin:~/conda/condabin CONDA_PREFIX=~/conda/envs/ml", "python; conda; echo $CONDA_PREFIX", "mlbase~/conda/envs/ml"},

		"links and scripts in .local/bin": {func(m *machine) {
			m.tool(".local/share/tool/1.0", "tool", "linked")
			m.link(".local/share/tool/latest", "1.0")
			m.link(".local/bin/tool", "../share/tool/latest/bin/tool")
			m.tool("languages/x", "x", "interpreted")
			m.write(".local/bin/script", "#!~/languages/x/bin/x\n")
			m.write("src/other/run", "#!/bin/sh\necho alone")
			m.link(".local/bin/run", "~/src/other/run")
			m.link(".local/bin/key", "~/.ssh/id_ed25519")
			m.link(".local/bin/loop", "loop")
			m.files(".local/lib/python3.11/site-packages/a.py")
		}, "PATH=~/.local/bin", "tool; script; run; ls $PYTHONUSERBASE/lib", "linkedinterpretedalone\npython3.11"},

		"pyenv": {func(m *machine) {
			m.tool(".pyenv/versions/3.12", "python", "3.12")
			m.write(".pyenv/version", "3.12")
			m.write(".pyenv/libexec/pyenv", "#!/bin/sh\nexec $PYENV_ROOT/versions/$(cat $PYENV_ROOT/version)/bin/$1")
			m.write(".pyenv/shims/python", "#!/bin/sh\nexec ~/.pyenv/libexec/pyenv python")
			m.secrets(".pyenv/.git/config", ".pyenv/versions/3.12/envs/work/pip.conf")
		}, "PATH=~/.pyenv/shims", "python", "3.12"},

		"asdf": {func(m *machine) {
			m.files(".asdf/shims/node")
			m.tool(".asdf/installs/nodejs/20", "node", "20")
			m.tool(".asdf/installs/nodejs/22", "node", "22")
			m.tool(".asdf/installs/ruby/3", "ruby", "3")
			m.write(".tool-versions", "nodejs 20\nruby 3 2 # old\n")
			m.write("src/app/.tool-versions", "nodejs 22\r\n")
		}, "PATH=~/.asdf/shims", "node; ruby", "223"},

		"mise": {func(m *machine) {
			m.files(".local/share/mise/shims/node")
			m.tool(".local/share/mise/installs/node/22.1", "node", "22.1")
			m.link(".local/share/mise/installs/node/22", "./22.1")
			m.write(".config/mise/config.toml", "[tools]\nnode = [{version = '22'}]\n[env]\nA = '"+secret+"'\n")
		}, "PATH=~/.local/share/mise/shims", "node", "22.1"},

		"Volta": {func(m *machine) {
			m.files(".volta/bin/node")
			m.tool(".volta/tools/image/node/22.1.0", "node", "22")
			m.write(".volta/tools/user/platform.json", `{"node": {"runtime": "22.1.0", "npm": null}}`)
		}, "PATH=~/.volta/bin", "node", "22"},

		"rustup": {func(m *machine) {
			m.tool(".rustup/toolchains/stable", "cargo", "stable")
			m.write(".cargo/bin/rustup", "#!/bin/sh\nexec $RUSTUP_HOME/toolchains/stable/bin/cargo")
			m.link(".cargo/bin/cargo", "rustup")
			m.files(".cargo/registry/src/index/crate", "src/app/Cargo.lock")
			m.secrets(".cargo/credentials.toml", ".cargo/config.toml", ".cargo/git/db/a/config")
		}, "PATH=~/.cargo/bin", "cargo; ls $CARGO_HOME/registry/src/index", "stablecrate"},

		"Homebrew": {func(m *machine) {
			m.tool(".linuxbrew/Cellar/jq/1.7", "jq", "1.7")
			m.link(".linuxbrew/bin/jq", "../Cellar/jq/1.7/bin/jq")
			m.files(".linuxbrew/lib/ld.so")
			m.secrets(".linuxbrew/var/postgres/data", ".linuxbrew/etc/my.cnf")
		}, "PATH=~/.linuxbrew/bin", "jq", "1.7"},

		"another project's bin": {func(m *machine) {
			m.tool("src/other", "other", "other")
			m.secrets("src/other/.git/config", "src/other/config/master.key")
		}, "PATH=~/src/other/bin", "other", "other"},

		"the home as a prefix": {func(m *machine) {
			m.write("bin/mine", "#!/bin/sh\necho mine")
			m.secrets("lib/diary")
		}, "PATH=~/bin JAVA_HOME=~ GOROOT=/ VIRTUAL_ENV=~/.local", "mine", "mine"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			c.build(m)
			m.expect(m.detect(strings.Fields(c.variables)...), c.script, c.want)
		})
	}
}

func TestPathKeepsItsOrderAndOnlyWhatIsThere(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.files("b/tool", "a/tool")
	m.link("shortcut", "~")
	setup := m.detect("PATH=~/b:.::/usr/bin:~/missing:~/a/:~/b:~/src/app/node_modules/.bin:~:~/shortcut:~/src:~/.config:~/.ssh:/")
	if want := m.expand("~/b:/usr/bin:~/a:~/src/app/node_modules/.bin:"); !strings.HasPrefix(setup.Env["PATH"], want) {
		t.Errorf("PATH is %s, want it to start with %s", setup.Env["PATH"], want)
	}
	if got, want := fmt.Sprint(setup.Mounts, setup.Skipped), m.expand("[~/a ~/b] [~ ~/shortcut ~/src ~/.config ~/.ssh /]"); got != want {
		t.Errorf("mounted and skipped %s, want %s", got, want)
	}
}

func TestNoVariablesGiveAStandardPath(t *testing.T) {
	t.Parallel()
	setup := Detect(nil, t.TempDir(), sandboxHome)
	if len(setup.Mounts) != 0 || !slices.Contains(strings.Split(setup.Env["PATH"], ":"), "/usr/bin") {
		t.Errorf("got %+v", setup)
	}
}

func TestTheWorkspaceCannotAskForMounts(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.secrets("private/bin/python", "private/lib/plans")
	m.files(".asdf/shims/node", ".asdf/installs/node/1/x")
	m.write("src/app/.venv/pyvenv.cfg", "home = ~/private/bin\n")
	m.link("src/app/.venv/bin/python", "~/private/bin/python")
	m.link("src/app/bin", "~/private/bin")
	m.link("src/app/env", "~/private")
	m.write("src/app/.tool-versions", "node ../../../private\n.. ../private\n")
	if setup := m.detect("PATH=~/src/app/.venv/bin:~/src/app/bin:~/.asdf/shims", "VIRTUAL_ENV=~/src/app/env"); len(setup.Mounts) != 0 {
		t.Errorf("mounted %v", setup.Mounts)
	}
}

func TestMountsAreBounded(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	m := newMachine(t)
	path := "PATH="
	for i := range maxMounts + 3 {
		m.files(fmt.Sprintf("tools/%d/tool", i))
		path += fmt.Sprintf("~/tools/%d:", i)
	}
	if setup := m.detect(path); len(setup.Mounts) != maxMounts || len(setup.Skipped) != 3 {
		t.Errorf("mounted %d and skipped %v", len(setup.Mounts), setup.Skipped)
	}
}

func TestNoWorkspaceIsNotTheCurrentFolder(t *testing.T) {
	t.Parallel()
	for name, value := range Detect([]string{"HOME=" + t.TempDir()}, "", sandboxHome).Env {
		if strings.HasPrefix(value, ".") {
			t.Errorf("%s is %q", name, value)
		}
	}
}

func TestGoSettings(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.tool("sdk/go", "go", "installed")
	m.write("sdk/go/VERSION", "go1.22.0\ntime 1\n")
	m.files("mod, cache/cache/download/x")
	m.write(".config/go/env", "GOMODCACHE=~/mod, cache\nGOPRIVATE=corp.example\nGOFLAGS=-ldflags=-X=main.token="+secret+"\n")
	variables := []string{"PATH=~/sdk/go/bin", "GOROOT=~/sdk/go", "GOPROXY=https://me:" + secret + "@corp.example|https://mirror.example,direct"}
	m.expect(m.detect(variables...), "go; echo $GOROOT $GONOSUMDB $GOPROXY",
		"installed~/sdk/go corp.example file://~/mod%2C%20cache/cache/download,https://mirror.example,direct")

	m.write("src/app/go.mod", "module app\n\ngo 1.24\n")
	m.tool("mod, cache/golang.org/toolchain@v0.0.1-go1.24.0.linux-"+runtime.GOARCH, "go", "downloaded")
	m.expect(m.detect(variables...), "go; echo $GOROOT", "downloaded")
}

func BenchmarkDetect(b *testing.B) {
	m := newMachine(b)
	m.tool(".nvm/versions/node/v22", "node", "")
	for i := range 20 {
		m.tool(fmt.Sprint(".local/share/pipx/venvs/", i), "tool", "")
		m.link(fmt.Sprint(".local/bin/", i), fmt.Sprintf("~/.local/share/pipx/venvs/%d/bin/tool", i))
	}
	for b.Loop() {
		m.detect("PATH=~/.nvm/versions/node/v22/bin:~/.local/bin:/usr/local/bin:/usr/bin")
	}
}
