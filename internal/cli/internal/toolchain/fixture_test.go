package toolchain

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	sandboxHome = "/home/agent"
	// secret is in every file and variable that must stay outside.
	secret = "hunter2"
)

// A machine is a made-up home with a workspace in it. In its methods' arguments "~" is the home.
type machine struct {
	t               testing.TB
	home, workspace string
}

func newMachine(t testing.TB) *machine {
	home := filepath.Join(realPath(t.TempDir()), "home")
	m := &machine{t: t, home: home, workspace: home + "/src/app"}
	m.files("src/app/README")
	m.secrets(".ssh/id_ed25519", ".netrc", ".npmrc", ".config/gh/hosts.yml", ".local/share/keyrings/login", "src/other/notes")
	return m
}

func (m *machine) expand(text string) string { return strings.ReplaceAll(text, "~", m.home) }

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) place(name string) string {
	path := filepath.Join(m.home, name)
	m.must(os.MkdirAll(filepath.Dir(path), 0o755))
	return path
}

func (m *machine) write(name, content string) {
	m.must(os.WriteFile(m.place(name), []byte(m.expand(content)), 0o755))
}

func (m *machine) link(name, target string) { m.must(os.Symlink(m.expand(target), m.place(name))) }

func (m *machine) files(names ...string) {
	for _, name := range names {
		m.write(name, "")
	}
}

func (m *machine) secrets(names ...string) {
	for _, name := range names {
		m.write(name, secret)
	}
}

// tool writes a program which prints the file "lib/says" of its install.
func (m *machine) tool(prefix, name, says string) {
	m.write(prefix+"/lib/says", says)
	m.write(prefix+"/bin/"+name, "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/says\"\n")
}

func (m *machine) detect(variables ...string) Setup {
	environ := []string{"HOME=" + m.home, "API_TOKEN=" + secret}
	for _, v := range variables {
		environ = append(environ, m.expand(v))
	}
	return Detect(environ, m.workspace, sandboxHome)
}

func (m *machine) output(cmd *exec.Cmd) string {
	m.t.Helper()
	out, err := cmd.CombinedOutput()
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

// outside runs a script in the workspace, as the home's owner would.
func (m *machine) outside(script string) {
	m.t.Helper()
	cmd := exec.CommandContext(m.t.Context(), "sh", "-ec", m.expand(script))
	cmd.Dir, cmd.Env = m.workspace, []string{"HOME=" + m.home, "PATH=/usr/local/bin:/usr/bin:/bin"}
	m.output(cmd)
}

// inside runs a script in a sandbox that has the setup and no network.
func (m *machine) inside(setup Setup, script string) string {
	m.t.Helper()
	args := strings.Fields("--unshare-all --die-with-parent --clearenv --ro-bind /usr /usr --proc /proc --dev /dev --tmpfs /tmp")
	for _, dir := range []string{"bin", "sbin", "lib", "lib64"} {
		args = append(args, "--symlink", "usr/"+dir, "/"+dir)
	}
	args = append(args, "--tmpfs", sandboxHome, "--setenv", "HOME", sandboxHome, "--bind", m.workspace, m.workspace, "--chdir", m.workspace)
	for _, path := range setup.Mounts {
		args = append(args, "--ro-bind", path, path)
	}
	for name, value := range setup.Env {
		args = append(args, "--setenv", name, value)
	}
	args = slices.Concat(args, []string{"--remount-ro", "/", "/bin/sh", "-ec", m.expand(script)})
	return m.output(exec.CommandContext(m.t.Context(), "bwrap", args...))
}

// expect runs a script inside, and also checks that no secret can be found there.
func (m *machine) expect(setup Setup, script, want string) {
	m.t.Helper()
	if got := m.inside(setup, script); got != m.expand(want) {
		m.t.Errorf("%s printed %q, want %q\n%+v", script, got, m.expand(want), setup)
	}
	if leaks := m.inside(setup, "env | grep "+secret+" || true; grep -rlI "+secret+" '~' || true"); leaks != "" {
		m.t.Errorf("the sandbox sees secrets:\n%s", leaks)
	}
}
