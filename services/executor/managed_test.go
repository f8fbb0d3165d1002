package executor_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"net"
	"net/http"
	"net/http/cgi" //nolint:gosec // It is how git serves HTTP.
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

var upload = &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{}}}

// An entry is a member of an archive. For a link, content is its target.
type entry struct {
	name    string
	kind    byte
	mode    int64
	content string
}

func file(name, content string) entry { return entry{name, tar.TypeReg, 0o644, content} }

func tarball(t *testing.T, entries ...entry) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Typeflag: e.kind, Mode: e.mode, Size: int64(len(e.content))}
		if e.kind != tar.TypeReg {
			header.Size, header.Linkname = 0, e.content
		}
		check(t, w.WriteHeader(header))
		_, err := w.Write([]byte(e.content[:header.Size]))
		check(t, err)
	}
	check(t, w.Close())
	return archive.Bytes()
}

func gzipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	check(t, err)
	check(t, w.Close())
	return out.Bytes()
}

func TestUpload(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{})
	archive := tarball(t,
		entry{"./", tar.TypeDir, 0o500, ""}, entry{"locked/", tar.TypeDir, 0o555, ""}, file("locked/f", "old"), file("locked/f", "new"),
		entry{"./deep/er/run", tar.TypeReg, 0o4755, "echo ran"}, entry{"soft", tar.TypeSymlink, 0, "/etc/hostname"},
		entry{"hard", tar.TypeLink, 0, "locked/f"}, file("caf\xe9", ""))
	for _, archive := range [][]byte{archive, gzipped(t, archive), append(gzipped(t, archive), make([]byte, 512)...)} {
		workspace, err := n.create(uuid.NewString(), upload, archive)
		check(t, err)
		a := n.agentIn(workspace)
		a.prints("deep/er/run; cat soft hard; echo; stat -c %a locked deep/er/run; find ! -user $USER; test hard -ef locked/f -a -e caf?", "ran\nsandbox\nnew\n555\n755")
		a.run("touch new deep/new")
		_, err = n.create(workspace.GetId(), upload, archive)
		check(t, err)
		a.run("test -e new")

		a.session("sleep 600", false)
		for range 2 {
			_, err = n.DeleteWorkspace(t.Context(), &executorv1.DeleteWorkspaceRequest{TenantId: tenant, WorkspaceId: workspace.GetId()})
			check(t, err)
		}
		if a.sandboxes() != 0 || len(a.processes()) != 0 {
			t.Error("a sandbox outlived its workspace")
		}
		wantCode(t, a.send(a.request("true")).err, codes.FailedPrecondition, workspace.GetId())
	}
	wantNoWorkspaces(t, n)
}

func wantNoWorkspaces(t *testing.T, n *node) {
	t.Helper()
	for _, pattern := range []string{"/workspaces/*/*", "/scratch/*/files", "/scratch/*/tree"} {
		if left, _ := filepath.Glob(n.config.DataDir + pattern); len(left) != 0 {
			t.Errorf("left %v", left)
		}
	}
}

func TestBadUploads(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	n, outside := start(t, executor.Config{}), privateDir(t)
	writeFile(t, outside+"/f", "mine")
	link := entry{"link", tar.TypeSymlink, 0, outside}
	var huge bytes.Buffer
	check(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 5 << 30}))
	whole := gzipped(t, tarball(t, file("f", strings.Repeat("x", 5000))))
	for name, archive := range map[string][]byte{
		"empty":          nil,
		"no archive":     []byte(strings.Repeat("PK text ", 200)),
		"cut short":      whole[:len(whole)-4],
		"too large":      huge.Bytes(),
		"dots":           tarball(t, file("a/../../f", "x")),
		"absolute":       tarball(t, file(outside+"/f", "x")),
		"through a link": tarball(t, link, file("link/f", "x")),
		"hard link":      tarball(t, link, entry{"hard", tar.TypeLink, 0, "link/f"}),
		"device":         tarball(t, entry{"null", tar.TypeChar, 0o666, ""}),
	} {
		_, err := n.create(uuid.NewString(), upload, archive)
		t.Log(name, err)
		wantCode(t, err, codes.InvalidArgument, "cannot unpack")
	}
	if data, _ := os.ReadFile(outside + "/f"); string(data) != "mine" {
		t.Errorf("the file outside holds %q", data)
	}
	_, err := n.create("../up", nil, nil)
	wantCode(t, err, codes.InvalidArgument, "workspace_id")
	wantNoWorkspaces(t, n)
}

// serverAddress is not the one that means a sandbox's own loopback.
const serverAddress = "127.0.0.2"

func newServer(t *testing.T, handler http.Handler) *httptest.Server {
	listener, err := net.Listen("tcp", serverAddress+":0")
	check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ReadHeaderTimeout: patience}}
	t.Cleanup(server.Close)
	return server
}

func serve(t *testing.T, handler http.Handler) string {
	server := newServer(t, handler)
	server.Start()
	return server.URL
}

// gitServer serves the repositories in a folder.
func gitServer(t *testing.T, dir string) http.Handler {
	git, err := exec.LookPath("git")
	check(t, err)
	return &cgi.Handler{Path: git, Args: []string{"http-backend"}, Dir: dir, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
}

func TestClone(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+`git tag v1; git rev-parse HEAD >../first; git checkout -qb side; git commit -qm side --allow-empty
		git checkout -q --detach; git commit -qm proposed --allow-empty; git update-ref refs/pull/1/head HEAD
		git checkout -q main; git commit -qm two --allow-empty`)
	first, err := os.ReadFile(dir + "/first")
	check(t, err)
	git := gitServer(t, dir)
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "ada" || password != "s3cr@t" {
			http.Error(w, "refused "+password, http.StatusForbidden)
			return
		}
		git.ServeHTTP(w, r)
	})) + "/repo"
	source := func(password, ref string) *spindlev1.EnvironmentSpec {
		withUser := strings.Replace(url, "//", "//ada:"+password+"@", 1)
		return &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Git{Git: &spindlev1.GitSource{Url: withUser, Ref: ref}}}
	}

	n := start(t, executor.Config{AllowPrivate: []string{serverAddress}})
	for mention, spec := range map[string]*spindlev1.EnvironmentSpec{
		"403": source("s3cr-wrong", ""), "$(nothing)": source("s3cr%40t", "$(nothing)"), "git.url": source("s3cr%zz", ""), "git.ref": source("s3cr%40t", "-x"),
	} {
		_, err := n.create(uuid.NewString(), spec, nil)
		if wantCode(t, err, codes.InvalidArgument, mention); err != nil && strings.Contains(err.Error(), "s3cr") {
			t.Errorf("the password is in %q", err)
		}
	}
	wantNoWorkspaces(t, n)
	for ref, subject := range map[string]string{"": "two", "side": "side", "v1": "one", string(first[:40]): "one", "refs/pull/1/head": "proposed"} {
		n.agent(source("s3cr%40t", ref)).prints("git log -1 --format=%s; cat sub/f; git status --short; git remote get-url origin; ! grep -ri -e s3cr -e authorization .git ~",
			subject+"\none\n"+url)
	}
	_, err = start(t, executor.Config{}).create(uuid.NewString(), source("s3cr%40t", ""), nil)
	wantCode(t, err, codes.InvalidArgument, "cannot clone")
}
