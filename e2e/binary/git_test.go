package binary_test

import (
	"fmt"
	"net/http"
	"net/http/cgi" //nolint:gosec // Its flaw was mended in Go 1.6.3.
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	w.sent.Add(int64(len(data)))
	return w.ResponseWriter.Write(data)
}

// serveGit serves the repositories in a folder, and counts the bytes that it sends.
func serveGit(t *testing.T, dir string) (url string, sent *atomic.Int64) {
	git, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Dir: dir, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}}
	sent = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { backend.ServeHTTP(countingWriter{w, sent}, r) }))
	t.Cleanup(server.Close)
	return server.URL, sent
}

func TestAGitWorkspaceFromCloneToPatch(t *testing.T) {
	t.Parallel()
	const large = 300_000
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: obey})
	user.Write("home/.gitconfig", "[user]\nname = Host\nemail = host@spindle.invalid\n[init]\ndefaultBranch = main\n[maintenance]\nauto = false\n")
	shell := func(script string) string {
		result := rig.Start(t, user.Command("sh", "-ec", script)).Wait()
		expect(t, result, 0)
		return strings.TrimSpace(result.Stdout)
	}
	url, sent := serveGit(t, user.Cwd)
	commit := shell(fmt.Sprintf(`git init -q lib; cd lib; echo library > f; head -c %d /dev/urandom > large; git add .; git commit -qm lib; cd ..
		git init -q --bare repo.git; git clone -q repo.git mine; cd mine; echo one > f; touch doomed; echo ignored > .gitignore; head -c %[1]d /dev/urandom > large
		git submodule -q add %s/lib lib; git add .; git commit -qm one; git rev-parse HEAD
		echo two > f; git commit -qam two; git push -q origin main`, large, url))
	dev := user.Dev("--allow-private", "127.0.0.1")
	api := newWeb(t, dev.Address, dev.Key)
	request := fmt.Sprintf(`{"environments": [{"create": {"git": {"url": "%s/repo.git", "ref": %q, "submodules": true, "fetch_before_turn": true,
		"author": {"name": "Ada Lovelace", "email": "ada@spindle.invalid"}}}}]}`, url, commit)

	thread := api.create(request)
	thread.prints("git rev-parse HEAD; cat f lib/f; git status --short", commit+"\none\nlibrary")
	thread.prints("echo committed >> f; git rm -q doomed; git commit -qam mine; git log -1 --format='%an <%ae> %cn'", "Ada Lovelace <ada@spindle.invalid> Ada Lovelace")
	cloned := sent.Load()
	shell("cd mine; git commit -qm three --allow-empty; git push -q origin main")
	thread.prints("git log -1 --format=%s origin/main; git log -1 --format=%s", "three\nmine")
	thread.fork().prints("git commit -qm forked --allow-empty; git log -1 --format=%an; git log -1 --format=%s origin/main", "Ada Lovelace\nthree")
	api.create(request).prints("cat f lib/f; git log -1 --format=%s origin/main", "one\nlibrary\nthree")
	if more := sent.Load() - cloned; more > large/4 {
		t.Errorf("after the first clone, the server sent %d bytes", more)
	}

	thread.prints(`echo new > 'a new'; printf '\0\377' > binary; chmod +x binary; touch ignored; echo changed >> lib/f`, "")
	_, patch := api.try("GET", thread.environmentPath()+"/patch", "")
	user.Write("work/patch", patch)
	got := shell("git clone -q --recurse-submodules " + url + "/repo.git fresh; cd fresh; git checkout -q " + commit +
		"; git apply ../patch; cat f lib/f 'a new'; test -x binary; od -An -tx1 binary; ls")
	if want := "one\ncommitted\nlibrary\nchanged\nnew\n 00 ff\na new\nbinary\nf\nlarge\nlib"; got != want {
		t.Errorf("with the patch, a fresh clone has %q, want %q", got, want)
	}
}
