package executor_test

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

const password = "s3cret"

var reachesForges = executor.Config{AllowPrivate: []string{serverAddress}}

// A forge serves the repositories in a folder.
type forge struct {
	dir, url string
	// sent counts the bytes of its answers, and authorized the requests that had credentials.
	sent, authorized atomic.Int64
}

type countingWriter struct {
	http.ResponseWriter
	count *atomic.Int64
}

func (w countingWriter) Write(data []byte) (int, error) {
	w.count.Add(int64(len(data)))
	return w.ResponseWriter.Write(data)
}

func newForge(t *testing.T, private bool) *forge {
	f := &forge{dir: privateDir(t)}
	git := gitServer(t, f.dir)
	f.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, given, has := r.BasicAuth()
		if has {
			f.authorized.Add(1)
		}
		if private && given != password {
			http.Error(w, "refused "+given, http.StatusForbidden)
			return
		}
		git.ServeHTTP(countingWriter{w, &f.sent}, r)
	}))
	return f
}

func (f *forge) source(secret string, options *spindlev1.GitSource) *spindlev1.EnvironmentSpec {
	source := &spindlev1.GitSource{Url: strings.Replace(f.url, "//", "//ada:"+secret+"@", 1) + "/repo"}
	if options != nil {
		proto.Merge(source, options)
	}
	return &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Git{Git: source}}
}

func (a agent) fetch() string {
	a.t.Helper()
	fetched, err := a.FetchRepository(a.t.Context(), &executorv1.FetchRepositoryRequest{Scope: a.scope()})
	check(a.t, err)
	return fetched.GetWarning()
}

func TestTheCacheOfRepositories(t *testing.T) {
	t.Parallel()
	const size = 500_000
	f, n := newForge(t, true), start(t, reachesForges)
	onHost(t, f.dir, newRepo+fmt.Sprintf("head -c %d /dev/urandom >large; git add .; git commit -qm large", size))
	var creating sync.WaitGroup
	for range 3 {
		creating.Go(func() {
			if _, err := n.create(uuid.NewString(), f.source(password, nil), nil); err != nil {
				t.Error(err)
			}
		})
	}
	creating.Wait()
	onHost(t, f.dir, "cd repo; git branch -m main trunk; git commit -qm newer --allow-empty")
	a := n.agent(f.source(password, &spindlev1.GitSource{Author: &spindlev1.GitAuthor{Name: "Ada $(L)", Email: "ada@example.com"}}))
	a.prints("git log -1 --format=%s; git status -sb; git rev-parse HEAD; find .git -type f -links +1 -o -name alternates",
		"newer\n## trunk...origin/trunk\n"+a.workspace.GetEnvironment().GetBaseCommit())
	a.prints("git commit -qm mine --allow-empty; git log -1 --format='%an %ce'", "Ada $(L) ada@example.com")
	if sent := f.sent.Load(); sent > size*3/2 {
		t.Errorf("four clones took %d bytes", sent)
	}

	_, err := n.create(uuid.NewString(), f.source("wrong", nil), nil)
	wantCode(t, err, codes.InvalidArgument, "403")
	before := f.sent.Load()
	_, err = n.createFrom(&executorv1.CreateWorkspaceRequest{TenantId: "rival", WorkspaceId: uuid.NewString(), Spec: f.source(password, nil)}, nil)
	if check(t, err); f.sent.Load()-before < size {
		t.Error("another tenant had the use of the cache")
	}

	packs, _ := filepath.Glob(n.config.DataDir + "/repositories/" + tenant + "/*/git/objects/pack/*.pack")
	check(t, os.Remove(packs[0]))
	n.agent(f.source(password, nil)).prints("git fsck; wc -c <large", fmt.Sprint(size))
}

func TestAnEmptyRepository(t *testing.T) {
	t.Parallel()
	f, n := newForge(t, false), start(t, reachesForges)
	onHost(t, f.dir, "git init -q repo")
	for range 2 {
		a := n.agent(f.source("", nil))
		a.run("echo new >f; git add f; git commit -qm first")
		if patch := a.download(patchKind, ""); a.fetch() != "" || !bytes.Contains(patch, []byte("+new")) {
			t.Errorf("the patch is %q, and the fetch says %q", patch, a.fetch())
		}
	}
}

// withSubmodules has repo, with lib beside it, which in turn has one on another forge.
func withSubmodules(t *testing.T) (private, public *forge) {
	private, public = newForge(t, true), newForge(t, false)
	const link = `link() { git config -f .gitmodules "submodule.$1.path" "$1"; git config -f .gitmodules "submodule.$1.url" "$2"
		git update-index --add --cacheinfo "160000,$(git -C $3 rev-parse HEAD),$1"; git add .gitmodules; git commit -qm link; }; `
	onHost(t, public.dir, newRepo)
	onHost(t, private.dir, link+newRepo+`link deep `+public.url+`/repo `+public.dir+`/repo; cd ..; mv repo lib; `+newRepo+`
		link "third party/lib" ../lib ../lib; link twin git@`+serverAddress+`:lib ../lib; git -C ../lib commit -qm later --allow-empty`)
	return private, public
}

func TestSubmodules(t *testing.T) {
	t.Parallel()
	private, public := withSubmodules(t)
	n := start(t, reachesForges)
	a := n.agent(private.source(password, &spindlev1.GitSource{Submodules: true}))
	a.prints(`cat third*/lib/deep/sub/f twin/sub/f; git status --short; git submodule status --recursive | grep -c '^ '; test -f third*/lib/deep/.git
		git -C third*/lib remote get-url origin; ! grep -ri -e `+password+` -e authorization .`, "one\none\n4\n"+private.url+"/lib")
	if public.authorized.Load() > 0 {
		t.Error("the credentials went to another origin")
	}

	a.run("echo two >>twin/deep/sub/f; cd twin; echo new >new; git add new; git commit -qm new")
	fresh := n.agent(private.source(password, &spindlev1.GitSource{Submodules: true}))
	fresh.apply(a.download(patchKind, ""))
	fresh.prints("cat twin/deep/sub/f twin/new", "one\ntwo\nnew")
	n.agent(private.source(password, nil)).prints("ls -A twin", "")
}

func TestFetchBeforeATurn(t *testing.T) {
	t.Parallel()
	f := newForge(t, true)
	first, second := pair(t, reachesForges)
	onHost(t, f.dir, newRepo+"git branch doomed")
	a := first.agent(f.source(password, &spindlev1.GitSource{FetchBeforeTurn: true}))
	if sealed := a.workspace.GetSealedRemote(); len(sealed) == 0 || bytes.Contains(sealed, []byte(password)) {
		t.Errorf("the sealed remote is %q", sealed)
	}
	a.run("git tag mine; git config fetch.pruneTags true; echo edited >sub/f")
	onHost(t, f.dir, "cd repo; git branch -qD doomed; git commit -qm two --allow-empty; git tag v2")

	a = a.movedTo(second, a.handOver())
	if warning := a.fetch(); warning != "" {
		t.Error(warning)
	}
	a.prints("git log -1 --format=%s origin/main; git log -1 --format=%s; git tag | xargs; git branch -r --list '*doomed'; cat sub/f; ! grep -r "+password+" .",
		"two\none\nmine v2\nedited")

	// The workspace's settings are obeyed only where there are no credentials, and no network.
	a.run(`git config 'url.ext::sh -c env>seen;touch% /mirror/planted #.insteadOf' /mirror/git; git config protocol.ext.allow always`)
	a.fetch()
	a.prints("grep -c ^HOME= seen; ! grep -i -e authorization -e "+password+" seen", "1")
	if planted, _ := filepath.Glob(second.config.DataDir + "/repositories/*/*/planted"); len(planted) > 0 {
		t.Error("a workspace wrote to the cache")
	}

	scope := a.scope()
	scope.Owner.TenantId, scope.Workspace = "rival", proto.CloneOf(a.workspace)
	scope.Workspace.Base = nil
	if fetched, err := a.FetchRepository(t.Context(), &executorv1.FetchRepositoryRequest{Scope: scope}); !strings.Contains(fetched.GetWarning(), "credentials") {
		t.Errorf("another tenant got %v, %v", fetched, err)
	}
	check(t, os.RemoveAll(f.dir+"/repo"))
	if warning := a.fetch(); !strings.Contains(warning, "cannot fetch "+f.url) {
		t.Errorf("the warning is %q", warning)
	}
	_, err := a.FetchRepository(t.Context(), &executorv1.FetchRepositoryRequest{Scope: first.agent(nil).scope()})
	wantCode(t, err, codes.InvalidArgument, "git URL")
}

func TestTheBaseCommitOfABoundRepository(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, newRepo+`git rev-parse HEAD >../head; git worktree add -q ../linked; cd ..; cp -a repo packed; git -C packed pack-refs --all
		cp -a repo detached; git -C detached checkout -q --detach; git init -q unborn; mkdir plain`)
	head, err := os.ReadFile(dir + "/head")
	check(t, err)
	n := start(t, executor.Config{AllowDirs: []string{dir}})
	for name, want := range map[string][]byte{"repo/sub": head, "linked": head, "packed": head, "detached": head, "unborn": nil, "plain": nil} {
		if got := n.workspace(bound(dir + "/" + name)).GetEnvironment().GetBaseCommit(); got != string(bytes.TrimSpace(want)) {
			t.Errorf("%s has the base commit %q, want %q", name, got, want)
		}
	}
}
