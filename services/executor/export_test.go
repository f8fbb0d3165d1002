package executor_test

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

const (
	fileKind    = spindlev1.DownloadKind_DOWNLOAD_KIND_FILE
	archiveKind = spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE
	patchKind   = spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH

	// listFiles prints all that a patch can carry.
	listFiles = `find . -name .git -prune -o -name '*.log' -o ! -type d -printf '%p %y %l ' '(' -perm -100 -printf 'x ' -o -true ')' \
		'(' -type f -exec sh -c 'cksum <"$0"' {} ';' -o -printf '\n' ')' | sort`
	// fingerprint prints what any write would change.
	fingerprint = `find . -printf '%p %s %C@\n' | sort | cksum`
)

func (a agent) export(kind spindlev1.DownloadKind, path string) (data []byte, err error) {
	stream, err := a.Export(a.t.Context(), &executorv1.ExportRequest{TenantId: tenant, Workspace: a.workspace, Kind: kind, Path: path})
	for err == nil {
		var piece *executorv1.ExportResponse
		piece, err = stream.Recv()
		data = append(data, piece.GetData()...)
	}
	if errors.Is(err, io.EOF) {
		return data, nil
	}
	return data, err
}

func (a agent) download(kind spindlev1.DownloadKind, path string) []byte {
	a.t.Helper()
	data, err := a.export(kind, path)
	check(a.t, err)
	return data
}

func (a agent) apply(patch []byte) {
	a.t.Helper()
	_, err := a.PutInput(a.t.Context(), &executorv1.PutInputRequest{Owner: a.owner(), Name: "patch", Data: patch})
	check(a.t, err)
	a.run("git apply --whitespace=nowarn /inputs/patch")
}

// wantPatchFrom checks that the patch turns a fresh workspace into this one, and that making it changes nothing.
func (a agent) wantPatchFrom(fresh agent) {
	a.t.Helper()
	before := a.run(fingerprint)
	patch := a.download(patchKind, "")
	a.prints(fingerprint, before)
	if strings.Contains(string(patch), "ignored.log") {
		a.t.Error("the patch has an ignored file")
	}
	fresh.apply(patch)
	fresh.prints(listFiles, a.run(listFiles))
}

func TestExportFilesAndArchives(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	a := first.agent(nil)
	a.run(`mkdir -p d/e; printf 'a\0\377' >'d/-$(x) *'; echo x >d/e/run; chmod 751 d/e/run; echo e >d/.gitignore; ln -s e/run d/link
		ln -s /etc/hostname out; ln -s /etc outer; mkfifo pipe; head -c 3000000 /dev/zero >large`)
	for path, want := range map[string]string{"d/-$(x) *": "a\x00\xff", "d/link": "x\n", "large": strings.Repeat("\x00", 3000000)} {
		if got := a.download(fileKind, path); string(got) != want {
			t.Errorf("%s has %.20q, of %d bytes", path, got, len(got))
		}
	}
	for path, why := range map[string]string{"../f": "relative", "/etc/hostname": "relative", "out": "leads out", "outer/hostname": "leads out", "pipe": "regular", "": "regular"} {
		_, err := a.export(fileKind, path)
		wantCode(t, err, codes.InvalidArgument, why)
	}
	_, err := a.export(archiveKind, "large")
	wantCode(t, err, codes.InvalidArgument, "not a folder")
	_, err = a.export(0, "large")
	wantCode(t, err, codes.InvalidArgument, "kind")
	_, err = a.export(fileKind, "absent")
	wantCode(t, err, codes.NotFound, "absent")

	// A reader that goes away holds up no hand-over, and an export restores what it needs.
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := a.Export(ctx, &executorv1.ExportRequest{TenantId: tenant, Workspace: a.workspace, Kind: fileKind, Path: "large"})
	check(t, err)
	_, err = stream.Recv()
	check(t, err)
	cancel()
	want := a.run("cd d; " + listFiles)
	unpacked, err := first.create(uuid.NewString(), upload, a.movedTo(second, a.handOver()).download(archiveKind, "d"))
	check(t, err)
	first.agentIn(unpacked).prints(listFiles, want)
}

// edits are what a patch must carry, whatever the workspace began as.
const edits = `mkdir -p sub; printf 'two\r\n' >>sub/f; head -c 3000 /dev/urandom >binary; echo '*.log' >.gitignore; touch ignored.log empty
	echo x >'caf é"'; echo x >run; chmod +x run; ln -s sub link; rm -f gone
	git init -q nested; echo x >nested/f; git init -q nested/deeper; echo y >nested/deeper/f; git -C nested/deeper add f; git -C nested/deeper commit -qm f
	`

func TestThePatchOfAnUpload(t *testing.T) {
	t.Parallel()
	first, second := pair(t, executor.Config{})
	archive := tarball(t, file("sub/f", "one\r\n"), file("gone", "x"), file(".gitattributes", "* text=auto\n"), file("other", "x"),
		file(".gitignore", "hidden\n"), file("hidden", "x"), entry{"soft", tar.TypeSymlink, 0, "gone"})
	uploaded := func() agent {
		workspace, err := first.create(uuid.NewString(), upload, archive)
		check(t, err)
		return first.agentIn(workspace)
	}
	a := uploaded()
	if patch := a.download(patchKind, ""); len(patch) > 0 {
		t.Errorf("nothing has changed, and the patch is %q", patch)
	}
	a.run(edits + "echo y >>hidden; echo other >>.gitignore")
	a.fork(second, a.conclude()).wantPatchFrom(uploaded())

	empty := first.agent(nil)
	empty.run(edits)
	empty.wantPatchFrom(first.agent(nil))
}

func TestThePatchOfARepository(t *testing.T) {
	t.Parallel()
	f, n := newForge(t, false), start(t, reachesForges)
	onHost(t, f.dir, newRepo+"echo x >gone; git add .; git commit -qm two")
	a := n.agent(f.source("", nil))
	a.run(`echo committed >c; git add c; git commit -qm c; echo staged >s; git add s; git config diff.noprefix true; git config color.ui always; ` + edits)
	a.wantPatchFrom(n.agent(f.source("", nil)))
	a.run("rm -rf .git")
	a.wantPatchFrom(n.agent(f.source("", nil)))

	dir := privateDir(t)
	onHost(t, dir, "mkdir plain; git clone -q "+f.dir+"/repo; cd repo; git worktree add -q ../linked")
	local := start(t, executor.Config{AllowDirs: []string{dir}})
	linked := local.agent(bound(dir + "/linked"))
	linked.run(edits)
	linked.wantPatchFrom(local.agent(bound(dir + "/repo")))
	_, err := local.agent(bound(dir+"/plain")).export(patchKind, "")
	wantCode(t, err, codes.InvalidArgument, "not a git repository")
}
