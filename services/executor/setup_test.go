package executor_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/imagetest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

// A depot is a server of packages, which counts the scripts that have run.
type depot struct {
	url  string
	runs atomic.Int64
}

func newDepot(t *testing.T) *depot {
	d := new(depot)
	d.url = serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		d.runs.Add(1)
		_, _ = io.WriteString(w, "echo downloaded")
	}))
	return d
}

// setup returns a script that first downloads /tmp/package.
func (d *depot) setup(script string, keyFiles ...string) *spindlev1.Setup {
	return &spindlev1.Setup{Script: "curl -fsS -o /tmp/package " + d.url + "\r\n" + script, AllowedHosts: []string{serverAddress}, KeyFiles: keyFiles}
}

func (d *depot) wantRuns(t *testing.T, want int64) {
	t.Helper()
	if got := d.runs.Load(); got != want {
		t.Errorf("the script has run %d times, want %d", got, want)
	}
}

func (n *node) uploaded(t *testing.T, setup *spindlev1.Setup, entries ...entry) agent {
	t.Helper()
	spec := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{}}, Setup: setup}
	workspace, err := n.create(uuid.NewString(), spec, tarball(t, entries...))
	check(t, err)
	return n.agentIn(workspace)
}

func TestAScriptRunsOnceAndAgainOnlyAfterAMove(t *testing.T) {
	t.Parallel()
	// It fails in any workspace but the one that it began with.
	const script = `mkdir made $BIN; cat /tmp/package >$BIN/tool; rm old; echo changed >>kept; ln -s kept link
echo "export PATH=$BIN:\$PATH" >>~/.bashrc; sleep 600 &`
	withImage := fromFolder(inImage(t, v1.Config{}, append(imagetest.Programs(t, "curl"), imagetest.File("src/old", ""), imagetest.File("src/kept", "kept\n"))...), "/src")
	withImage.Env = map[string]string{"BIN": "/usr/installed"}
	f := newForge(t, true)
	onHost(t, f.dir, newRepo+"git rm -qr .; touch old; echo kept >kept; git add .; git commit -qm two")
	withNone := f.source(password, nil)
	withNone.Env = map[string]string{"BIN": executor.Home + "/installed"}
	for name, spec := range map[string]*spindlev1.EnvironmentSpec{"image": withImage, "none": withNone} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDepot(t)
			first, second := pair(t, reachesRegistries)
			spec.Setup = d.setup(script)
			var creating sync.WaitGroup
			for range 3 {
				creating.Go(func() {
					if _, err := first.create(uuid.NewString(), spec, nil); err != nil {
						t.Error(err)
					}
				})
			}
			creating.Wait()
			a := first.restart().agent(spec)
			const look, whole = "bash tool; ls; cat link; ls /tmp", "downloaded\nkept\nlink\nmade\nkept\nchanged"
			a.prints(look, whole)
			a.fails("curl -fsS "+d.url, "403")
			a.wantLines("")
			if d.wantRuns(t, 1); !a.workspace.GetEnvironment().GetSystem().GetSetupCached() {
				t.Errorf("the system is %v", a.workspace.GetEnvironment().GetSystem())
			}

			a.nextTurn().run("echo 'echo spoilt' >$BIN/tool; echo mine >made/f")
			a.node.agent(spec).prints(look+"; ls made", whole)
			final := a.handOver()
			// Its own thread is deleted, and a fork goes on elsewhere.
			_, err := second.PruneCheckpoints(t.Context(), &executorv1.PruneCheckpointsRequest{
				TenantId: tenant, FamilyId: a.workspace.GetId(), DeletedWorkspaceIds: []string{a.workspace.GetId()}, Keep: []*executorv1.Checkpoint{final},
			})
			check(t, err)
			fork := proto.CloneOf(a.workspace)
			fork.Id, fork.Base = uuid.NewString(), final
			second.agentIn(fork).prints(look+"; cat made/f", whole+"\nmine")
			second.agent(spec).prints(look+"; ls made", whole)
			d.wantRuns(t, 2)
		})
	}
}

func TestAResultDependsOnAllThatTheScriptSees(t *testing.T) {
	t.Parallel()
	d, f, n := newDepot(t), newForge(t, true), start(t, reachesRegistries)
	onHost(t, f.dir, newRepo)
	spec := f.source(password, nil)
	spec.Setup = d.setup("true")
	curl := imagetest.Programs(t, "curl")
	for i, change := range []func(){
		func() {},
		func() { spec.Setup.Script += " " },
		func() { spec.Env = map[string]string{"A": "1"} },
		func() { spec.Setup.AllowedHosts = append(spec.Setup.AllowedHosts, "example.com") },
		func() { onHost(t, f.dir, "git -C repo commit -qm two --allow-empty") },
		func() { spec.Image = inImage(t, v1.Config{}, curl...).GetImage() },
		func() { spec.Image = inImage(t, v1.Config{Env: []string{"B=1"}}, curl...).GetImage() },
	} {
		change()
		n.workspace(spec)
		spec.Setup.TimeoutSeconds = int32(100 + i)
		n.workspace(spec)
		d.wantRuns(t, int64(i+1))
	}
	_, err := n.createFrom(&executorv1.CreateWorkspaceRequest{TenantId: "rival", WorkspaceId: uuid.NewString(), Spec: spec}, nil)
	check(t, err)
	d.wantRuns(t, 8)
	onHost(t, n.config.DataDir, "! grep -rq "+password+" images")
}

func TestKeyFilesLetOtherWorkspacesShareAResultThatFits(t *testing.T) {
	t.Parallel()
	d, n := newDepot(t), start(t, reachesRegistries)
	install := d.setup("mkdir -p modules; cat */lock >modules/a; echo tidied >>app/lock", "./*/lock")
	n.uploaded(t, install, file("app/lock", "1\n"), file("code", "old"))
	n.uploaded(t, install, file("app/lock", "1\n"), file("code", "new\n")).prints("cat code modules/a app/lock", "new\n1\n1\ntidied")
	d.wantRuns(t, 1)
	n.uploaded(t, install, file("app/lock", "2\n")).prints("cat modules/a", "2")
	d.wantRuns(t, 2)
	// What the script made would replace a file of this one's, so it has to see that for itself.
	n.uploaded(t, install, file("app/lock", "1\n"), file("modules/a", "own"))
	n.uploaded(t, install, file("app/lock", "1\n"), file("modules/a", "own"))
	d.wantRuns(t, 3)

	edit := d.setup("echo edited >>code", "lock")
	for _, code := range []string{"old\n", "new\n", "old\n", "new\n"} {
		n.uploaded(t, edit, file("lock", ""), file("code", code)).prints("cat code", code+"edited")
	}
	d.wantRuns(t, 5)
}

func TestAFailedScriptIsReportedAndNotKept(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	d, n := newDepot(t), start(t, reachesRegistries)
	with := func(setup *spindlev1.Setup) *spindlev1.EnvironmentSpec {
		return &spindlev1.EnvironmentSpec{Setup: setup}
	}
	failing := with(d.setup("seq 100000; echo no such package >&2; (exit 7); echo never"))
	n.refuses(failing, "exit code 7", "100000\nno such package")
	_, err := n.create(uuid.NewString(), failing, nil)
	if d.wantRuns(t, 2); len(err.Error()) > 5000 || strings.Contains(err.Error(), "never") {
		t.Errorf("the failure is %.100q, in %d bytes", err, len(err.Error()))
	}
	n.refuses(with(&spindlev1.Setup{Script: "echo begun; sleep 600", TimeoutSeconds: 1}), "took more than 1s", "begun")
	n.refuses(with(&spindlev1.Setup{Script: "curl -fsS " + d.url}), "setup.allowed_hosts lacks: "+serverAddress)
	n.refuses(with(&spindlev1.Setup{Script: "touch /usr/local/bin/tool"}), "Read-only file system")
	for _, name := range []string{"missing.lock", "../outside"} {
		n.refuses(with(d.setup("true", name)), "no such file")
	}
	n.refuses(with(d.setup("true", "[")), "syntax error")
	wantNoWorkspaces(t, n)

	many := []entry{file("large", strings.Repeat("x", 64<<20+1))}
	for range 1025 {
		many = append(many, file("locks/"+uuid.NewString(), ""))
	}
	archive := gzipped(t, tarball(t, many...))
	for pattern, why := range map[string]string{"locks/*": "more than 1024", "large": "more than 67108864 bytes"} {
		spec := with(d.setup("true", pattern))
		spec.Source = &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{}}
		if _, err := n.create(uuid.NewString(), spec, archive); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%s gave %v", pattern, err)
		}
	}
}

func TestFilesThatTakeNoRoomAreNotCopiedInFull(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	n := start(t, reachesRegistries)
	with := func(script string) *spindlev1.EnvironmentSpec {
		return &spindlev1.EnvironmentSpec{Setup: &spindlev1.Setup{Script: script}}
	}
	n.refuses(with("truncate -s 33G big"), "script's result has more than 32768 MiB")
	n.refuses(with("truncate -s 33G ~/big"), "script's result has more than 32768 MiB")
	sparse := with("truncate -s 64M big ~/big")
	n.workspace(sparse)
	n.agent(sparse).prints("stat -c '%s %b' big ~/big", "67108864 0\n67108864 0")

	links := []imagetest.Entry{imagetest.File("src/a", strings.Repeat("x", 32<<20))}
	for range 1024 {
		links = append(links, imagetest.HardLink("src/"+uuid.NewString(), "src/a"))
	}
	n.refuses(fromFolder(inImage(t, v1.Config{}, links...), "/src"), "image's folder", "more than 32768 MiB")
}

func TestABoundFoldersScriptRunsAgainOnlyOnACopyOfWhatItFirstSaw(t *testing.T) {
	t.Parallel()
	const committed, changed = newRepo + "echo first >lock; git add .; git commit -qm lock", "key_files have changed"
	const loose = "mkdir repo; echo first >repo/lock"
	for name, c := range map[string]struct {
		folder, edit, refusal string
		keyFiles              []string
		inImage               bool
	}{
		"a commit":                     {folder: committed, edit: "echo edited >lock; git commit -qam edit"},
		"a commit in an image":         {folder: committed, edit: "echo edited >lock", inImage: true},
		"a committed key file":         {folder: committed, edit: "echo edited >lock", keyFiles: []string{"lock"}},
		"a loose key file":             {folder: loose, edit: "true", keyFiles: []string{"lo*"}},
		"a loose key file that is new": {folder: loose, edit: "echo edited >lock", keyFiles: []string{"lock"}, refusal: changed},
		"neither":                      {folder: loose, edit: "true", refusal: "no commit"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config, dir, spec := reachesRegistries, privateDir(t), &spindlev1.EnvironmentSpec{}
			config.AllowDirs, config.Sandboxes.Images.CacheBytes = []string{dir}, 1
			onHost(t, dir, c.folder)
			if c.inImage {
				spec = inImage(t, v1.Config{})
			}
			spec.Source = bound(dir + "/repo").GetSource()
			spec.Setup = &spindlev1.Setup{Script: "cat lock >~/saw; [ ! -e work ]; pwd >>~/saw; echo run >>runs", KeyFiles: c.keyFiles}
			a := start(t, config).agent(spec).mode(readOnly)
			onHost(t, dir+"/repo", "echo mine >work; "+c.edit)
			if c.refusal == "" {
				a.prints("cat ~/saw", "first\n"+dir+"/repo")
			} else {
				wantCode(t, a.send(a.request("true")).err, codes.FailedPrecondition, c.refusal)
			}
			onHost(t, dir+"/repo", `[ "$(cat runs work)" = "$(printf 'run\nmine')" ]`)
		})
	}
}
