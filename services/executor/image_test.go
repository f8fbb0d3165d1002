package executor_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/imagetest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
	"github.com/spindle/spindle/services/executor/internal/idmap"
)

var reachesRegistries = executor.Config{AllowPrivate: []string{"127.0.0.1", serverAddress}}

// tools is the bottom layer of most images here. It has no git, and no locale.
func tools(t testing.TB) v1.Layer {
	return imagetest.Layer(t, append(imagetest.Programs(t, "bash", "cat", "chown", "grep", "id", "ln", "ls", "mkdir", "mv", "rm", "sleep", "stat", "touch"),
		imagetest.Folder("usr/lib", 0o555),
		imagetest.Link("usr/bin/sh", "bash"), imagetest.Folder("root", 0o700),
		imagetest.File("etc/passwd", "root:x:0:0::/root:/bin/bash\nnode:x:1000:1001::/home/node:/bin/bash\n"),
		imagetest.File("etc/profile", "PATH=/usr/bin\n"), imagetest.Link("etc/hosts", "/nowhere"))...)
}

// inImage returns an environment whose image has the tools, and some more files.
func inImage(t testing.TB, config v1.Config, more ...imagetest.Entry) *spindlev1.EnvironmentSpec {
	return imageSpec(imagetest.NewRegistry(t).Push("tools:1", imagetest.Image(t, config, tools(t), imagetest.Layer(t, more...))))
}

func imageSpec(reference string) *spindlev1.EnvironmentSpec {
	return &spindlev1.EnvironmentSpec{Image: &spindlev1.Image{Reference: reference}}
}

func fromFolder(spec *spindlev1.EnvironmentSpec, folder string) *spindlev1.EnvironmentSpec {
	spec.Source = &spindlev1.EnvironmentSpec_FromImage{FromImage: &spindlev1.ImageSource{Folder: folder}}
	return spec
}

func (n *node) refuses(spec *spindlev1.EnvironmentSpec, mentions ...string) {
	n.t.Helper()
	_, err := n.create(uuid.NewString(), spec, nil)
	for _, mention := range mentions {
		wantCode(n.t, err, codes.InvalidArgument, mention)
	}
}

// testbed is like the images of SWE-bench: a repository that an environment under /opt points to, and that ~/.bashrc activates.
func testbed(t *testing.T, more ...imagetest.Entry) *spindlev1.EnvironmentSpec {
	dir := privateDir(t)
	onHost(t, dir, newRepo+"echo 'echo buggy' >module; echo built >.gitignore; git add .; git commit -qm module; echo compiled >built")
	return fromFolder(inImage(t, v1.Config{WorkingDir: "/testbed/"}, append(append(imagetest.Tree(t, "testbed", dir+"/repo"), more...),
		imagetest.File("opt/conda/envs/testbed/bin/runtests", "#!/bin/sh\n. /testbed/module\n"),
		imagetest.File("root/.bashrc", "[ -n \"$PS1\" ] || return\necho noise\nexport ACTIVE=testbed PATH=/opt/conda/envs/testbed/bin:$PATH\n"))...), "")
}

func TestAnImageIsTheRootWithItsVariables(t *testing.T) {
	t.Parallel()
	config, hosts := reachesRegistries, privateDir(t)
	config.Mounts, config.Env = []string{hosts}, map[string]string{"PATH": hosts, "GOROOT": hosts, "MIRROR": "operator's", "BOTH": "operator's"}
	spec := inImage(t, v1.Config{Env: []string{"PATH=/opt/bin:/usr/bin", "BOTH=image's", "OWN=image's", "ONLY=a b=c", "https_proxy=http://elsewhere"}},
		imagetest.File("opt/bin/hello", "#!/bin/sh\necho hello"))
	spec.Env = map[string]string{"OWN": "environment's"}
	a := start(t, config).agent(spec)
	a.prints(`hello; echo "$PWD $HOME $USER $(id -un)|$GOROOT|$MIRROR|$BOTH|$OWN|$ONLY"; [ "$https_proxy" = "$HTTP_PROXY" ]`,
		"hello\n/workspace /root root root||operator's|operator's|environment's|a b=c")
	login := a.request("hello")
	if login.Login = true; a.send(login).text() != "hello\n" {
		t.Error("a login shell has lost the image's PATH")
	}
	a.fails("ls /usr/share", "No such file")
	a.fails("ls "+hosts, "No such file")
	a.fails("git status", "git: command not found")
	a.prints("grep -c localhost /etc/hosts; touch /var/tmp/f /dev/shm/f; ls /tmp/f", "2\n/tmp/f")
	if system := a.workspace.GetEnvironment().GetSystem(); !strings.Contains(system.GetImage(), "/tools@sha256:") || system.GetHome() != "/root" || system.GetShell() != "bash" {
		t.Errorf("the system is %v", system)
	}
}

func TestAnImagesRootHasNoPrivileges(t *testing.T) {
	t.Parallel()
	n := start(t, reachesRegistries)
	spec := inImage(t, v1.Config{})
	a, neighbour := n.agent(spec), n.agent(spec)
	neighbour.run("for d in . ~ /tmp /opt; do mkdir -p $d; echo theirs >$d/f; done; rm /etc/profile; sleep 600 &")
	a.prints("ls ./f ~/f /tmp/f /opt/f /etc/profile "+n.config.DataDir+" /dev/.staged/* /.root 2>/dev/null; set -- /proc/[0-9]*; echo $#", "/etc/profile\n2")
	a.prints(`cat /proc/self/status /proc/1/task/*/status | grep ^Cap | grep -vc 0000000000000000; grep -c '^NoNewPrivs:.1\|^Seccomp:.2' /proc/self/status`, "0\n2")
	a.fails("echo 1 >/proc/sys/vm/drop_caches", "Permission denied")
	a.fails("cat /proc/1/environ", "Permission denied")
	a.prints("touch f; chown 7:7 f; stat -c %u:%g f /usr/bin/bash", "0:0\n0:0")
	made, _ := filepath.Glob(n.config.DataDir + "/workspaces/*/" + a.workspace.GetId() + "/files/f")
	if owner := ownerOf(t, made[0]); owner == 0 || owner != idmap.Unprivileged().UID {
		t.Errorf("on the host, commands are user %d", owner)
	}

	// A link in the place of a mount point leads nowhere on the host.
	outside := privateDir(t)
	check(t, os.Chmod(outside, 0o777))
	linked := n.agent(inImage(t, v1.Config{}, imagetest.Link("run", outside), imagetest.Link("workspace", "/oldroot"+outside), imagetest.Link("proc", "../../"+outside)))
	linked.prints("touch f; ls /workspace; ls -d /proc/1 /run/spindle", "f\n/proc/1\n/run/spindle")
	wantEntries(t, outside)
}

func TestSiblingsShareAnImagesChangesByTheirModes(t *testing.T) {
	t.Parallel()
	a := start(t, reachesRegistries).agent(inImage(t, v1.Config{User: "node"}))
	reader := a.mode(readOnly)
	reader.prints("id -u; id -g; echo $HOME; touch ~/f; ls /usr/bin/new 2>/dev/null; true", "1000\n1001\n/home/node")
	reader.fails("touch /usr/bin/new", "Read-only file system")
	reader.fails("touch f", "Read-only file system")
	a.mode(fullAccess).run("echo installed >/usr/bin/new; mkdir /venv; ls ~/f")
	reader.prints("cat /usr/bin/new", "installed")
	a.grant("/usr/lib").run("touch /usr/lib/granted")
	a.close(false)
	a.on(a.restart()).prints("cat /usr/bin/new; ls -d /venv", "installed\n/venv")
}

func TestAnImageSaysWhatItLacks(t *testing.T) {
	t.Parallel()
	n, registry := start(t, reachesRegistries), imagetest.NewRegistry(t)
	push := func(tag string, config v1.Config, layer v1.Layer) *spindlev1.EnvironmentSpec {
		return imageSpec(registry.Push(tag, imagetest.Image(t, config, layer)))
	}
	small := push("small:1", v1.Config{User: "4242"}, imagetest.Layer(t, append(imagetest.Programs(t, "dash"), imagetest.Link("usr/bin/sh", "dash"))...))
	small.Setup = &spindlev1.Setup{Script: "echo set-up >~/f"}
	a := n.agent(small)
	a.prints("read -r line <~/f; echo $line $HOME $0; echo new >f", "set-up /home/agent /usr/bin/sh")
	a.wantLines("+new")
	if got := string(a.download(patchKind, "")); !strings.Contains(got, "+new") || a.workspace.GetEnvironment().GetSystem().GetShell() != "sh" {
		t.Errorf("the patch is %q, in %v", got, a.workspace)
	}
	bash := a.request("true")
	bash.Shell = "bash"
	wantCode(t, a.send(bash).err, codes.InvalidArgument, "bash is not installed")

	n.refuses(push("bare:1", v1.Config{}, imagetest.Layer(t, imagetest.File("app", ""))), "neither bash nor sh")
	n.refuses(push("user:1", v1.Config{User: "nobody"}, tools(t)), `do not have its user, "nobody"`)
	n.refuses(imageSpec(registry.Host+"/missing:1"), "the registry does not have it")
	n.refuses(fromFolder(&spindlev1.EnvironmentSpec{}, "/src"), "needs an image")
	for folder, why := range map[string]string{"": "no working directory", "/src": "does not have it", "/etc/passwd": "not a folder", "/": "would cover"} {
		n.refuses(fromFolder(push("tools:1", v1.Config{}, tools(t)), folder), why)
	}
	start(t, executor.Config{}).refuses(small, "not public")
}

func TestTheProxyWorksInAnImage(t *testing.T) {
	t.Parallel()
	site := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the site") }))
	a := start(t, reachesRegistries).agent(inImage(t, v1.Config{Env: []string{"http_proxy=http://elsewhere"}}, imagetest.Programs(t, "curl")...))
	a.fails("curl -fsS "+site, "403")
	a.permissions = &spindlev1.Permissions{AllowedHosts: []string{serverAddress}}
	a.prints("curl -fsS "+site, "from the site")
}

func TestAThreadStartsFromAFolderOfItsImage(t *testing.T) {
	t.Parallel()
	first, second := pair(t, reachesRegistries)
	spec := testbed(t, imagetest.Programs(t, "git")...)
	a := first.agent(spec)
	environment := a.workspace.GetEnvironment()
	a.prints("pwd; runtests; echo $ACTIVE; cat built; git status --short; git rev-parse HEAD", "/testbed\nbuggy\ntestbed\ncompiled\n"+environment.GetBaseCommit())
	a.run("echo 'echo fixed' >module; echo 'echo installed' >/opt/conda/envs/testbed/bin/runtests; echo note >~/note; git commit -qam fix")
	a.prints("runtests; git log -1 --format=%an", "installed\nSpindle")
	first.agent(spec).prints("runtests; ls ~", "buggy")

	// In mid-turn it moves, to an executor that has yet to pull the image.
	moved := a.movedTo(second, a.handOver())
	moved.wantRoom(true)
	moved.prints("runtests; ls ~; echo more >new", "fixed")
	moved.wantLines("-echo buggy +echo fixed +more")
	patch := moved.download(patchKind, "")
	fresh := second.agent(spec)
	fresh.apply(patch)
	fresh.prints("runtests; git status --short", "fixed\n M module\n?? new")
	if got := string(moved.download(spindlev1.DownloadKind_DOWNLOAD_KIND_FILE, "new")); got != "more\n" {
		t.Errorf("downloaded %q", got)
	}

	// A revert loses what is outside the workspace too, though it stays on its executor.
	moved.nextTurn().run("touch ~/note /opt/more")
	moved.movedTo(second, a.workspace.GetOrigin()).prints("runtests; ls ~ /opt", "buggy\n/opt:\nconda\n\n/root:")
}

func TestAFolderAmongTheProgramsOfAnImageWithNoGit(t *testing.T) {
	t.Parallel()
	first, second := pair(t, reachesRegistries)
	dir := privateDir(t)
	onHost(t, dir, newRepo+"echo old >module; git add .; git commit -qm module")
	a := first.agent(fromFolder(inImage(t, v1.Config{}, append(imagetest.Tree(t, "usr/src/app", dir+"/repo"), imagetest.Link("app", "/usr/src/app"))...), "/app"))
	a.prints("pwd; echo new >/app/module", "/usr/src/app")
	a.mode(readOnly, "/usr/src/app/.git").run("touch .git/granted")
	moved := a.movedTo(second, a.handOver())
	moved.wantLines("-old +new")
	if patch := string(moved.download(patchKind, "")); !strings.Contains(patch, "-old\n+new") || moved.describe().GetHead() == "" {
		t.Errorf("the patch is %q, of %v", patch, moved.describe())
	}
}

func TestABoundFolderInAnImage(t *testing.T) {
	t.Parallel()
	config, dir := reachesRegistries, privateDir(t)
	config.AllowDirs = []string{dir}
	onHost(t, dir, newRepo+"mkdir ../notes; echo mounted >../notes/f")
	spec := inImage(t, v1.Config{})
	spec.Source, spec.Mounts = bound(dir+"/repo").GetSource(), []string{dir + "/notes"}
	spec.Setup = &spindlev1.Setup{Script: "echo installed >/usr/bin/tool; echo run >>runs"}
	n := start(t, config)
	n.workspace(spec)
	a := n.agent(spec)
	a.prints("pwd; cat runs /usr/bin/tool ../notes/f; touch f ~/f", dir+"/repo\nrun\ninstalled\nmounted")
	a.fails("touch .git/hook", "Read-only file system")
	a.mode(fullAccess).fails("touch /usr/bin/git", "Read-only file system")
}

func TestAnEvictedImageComesBackByItsDigest(t *testing.T) {
	t.Parallel()
	config, registry := reachesRegistries, imagetest.NewRegistry(t)
	config.Sandboxes.Images.CacheBytes = 1
	push := func(version int) string {
		return registry.Push("tools:1", imagetest.Image(t, v1.Config{}, tools(t), imagetest.Layer(t, imagetest.File("version", fmt.Sprint(version)))))
	}
	n := start(t, config)
	cached := func() int {
		entries, _ := os.ReadDir(filepath.Join(n.config.DataDir, "images", tenant))
		return len(entries)
	}
	a := n.agent(imageSpec(push(1)))
	b := n.agent(imageSpec(push(2)))
	if cached() != 0 {
		t.Errorf("%d entries that nobody uses are over the limit", cached())
	}
	a.prints("cat /version; touch /own", "1")
	b.prints("cat /version", "2")
	b.close(false)
	a.prints("cat /version; grep -c node /etc/passwd", "11")
	if a.close(false); cached() != 0 || len(hostProcesses(a.thread)) > 0 {
		t.Errorf("%d entries are left", cached())
	}
	a.prints("ls /own", "/own")

	request := &executorv1.AttachRequest{Owner: a.owner(), Workspace: a.workspace}
	request.Workspace.Environment.System.Image = registry.Host + "/tools@sha256:" + strings.Repeat("0", 64)
	a.close(false)
	_, err := a.Attach(t.Context(), request)
	wantCode(t, err, codes.FailedPrecondition, "the registry does not have it")
}
