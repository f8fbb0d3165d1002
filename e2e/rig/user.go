package rig

import (
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

// ordinaryID is the user and group that root's tests become: nobody, since initdb needs an account.
const ordinaryID = 65534

// A User runs commands for one test. Its methods fail that test.
type User struct {
	// Dir holds all the user's files: home/, tmp/ and work/.
	Dir string
	// Cwd is where commands start. At first it is work/.
	Cwd string
	// Env is all that commands get. At first it has a bare PATH, HOME, TMPDIR, and a model that echoes.
	Env map[string]string

	tb         testing.TB
	credential *syscall.Credential
}

// NewUser returns a user with the test's own identity.
func NewUser(tb testing.TB) *User {
	tb.Helper()
	// Another user could not reach a folder below tb.TempDir, whose long name would also not fit a socket.
	dir, err := os.MkdirTemp("", "spindle-user-") //nolint:usetesting // See above.
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { os.RemoveAll(dir) })
	u := &User{Dir: dir, tb: tb}
	u.Cwd = u.Mkdir("work")
	u.Env = map[string]string{"PATH": "/usr/bin:/bin", "HOME": u.Mkdir("home"), "TMPDIR": u.Mkdir("tmp")}
	u.UseModel(&scripted.Server{Respond: scripted.Echo})
	return u
}

// NewOrdinaryUser returns a user who is not root, even if the test is.
func NewOrdinaryUser(tb testing.TB) *User {
	tb.Helper()
	u := NewUser(tb)
	if os.Geteuid() == 0 {
		u.credential = &syscall.Credential{Uid: ordinaryID, Gid: ordinaryID}
		u.Own(u.Dir)
	}
	return u
}

// UseModel serves a model until the test ends, and makes it the default provider of later commands.
func (u *User) UseModel(model http.Handler) {
	server := httptest.NewServer(model)
	u.tb.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	u.Env["OPENAI_BASE_URL"], u.Env["OPENAI_API_KEY"] = server.URL+"/v1", "test-key"
}

// Path returns the absolute path of a name within Dir.
func (u *User) Path(name string) string { return filepath.Join(u.Dir, name) }

// Mkdir makes a folder within Dir, and those above it, and returns its path.
func (u *User) Mkdir(name string) string {
	u.tb.Helper()
	if parent := filepath.Dir(name); parent != "." {
		u.Mkdir(parent)
	}
	u.must(os.MkdirAll(u.Path(name), 0o755))
	u.must(u.chown(u.Path(name)))
	return u.Path(name)
}

// Write makes a file within Dir, which may be run, and returns its path.
func (u *User) Write(name, content string) string {
	u.tb.Helper()
	u.Mkdir(filepath.Dir(name))
	u.must(os.WriteFile(u.Path(name), []byte(content), 0o755))
	u.must(u.chown(u.Path(name)))
	return u.Path(name)
}

// Read returns the content of a file within Dir.
func (u *User) Read(name string) string {
	u.tb.Helper()
	content, err := os.ReadFile(u.Path(name))
	u.must(err)
	return string(content)
}

// Own gives the user a tree that the test made.
func (u *User) Own(root string) {
	u.tb.Helper()
	u.must(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return u.chown(path)
	}))
}

func (u *User) chown(path string) error {
	if u.credential == nil {
		return nil
	}
	return os.Lchown(path, ordinaryID, ordinaryID)
}

// Commit makes Cwd a git repository, with all its files committed.
func (u *User) Commit() {
	u.tb.Helper()
	script := "git init -q && git add . && git -c user.name=Test -c user.email=test@spindle.invalid -c maintenance.auto=false commit -q --allow-empty -m Start"
	if output, err := u.Command("/bin/sh", "-c", script).CombinedOutput(); err != nil {
		u.tb.Fatalf("commit: %v\n%s", err, output)
	}
}

// Command returns any program's command, as this user.
func (u *User) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = u.Cwd, []string{}
	for _, name := range slices.Sorted(maps.Keys(u.Env)) {
		cmd.Env = append(cmd.Env, name+"="+u.Env[name])
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: u.credential, Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Start starts spindle.
func (u *User) Start(args ...string) *Process {
	u.tb.Helper()
	return Start(u.tb, u.Command(Binary(), args...))
}

// Run runs spindle to its end.
func (u *User) Run(args ...string) Result {
	u.tb.Helper()
	return u.Start(args...).Wait()
}

func (u *User) must(err error) {
	u.tb.Helper()
	if err != nil {
		u.tb.Fatal(err)
	}
}
