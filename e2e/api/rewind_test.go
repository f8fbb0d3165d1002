package api_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (c chat) environmentPath() string {
	return "/v1/environments/" + c.get().GetEnvironments()[0].GetId()
}

func (c chat) file(name string) string {
	c.tb.Helper()
	code, body := c.rest("GET", c.environmentPath()+"/files/"+name, "")
	if code != 200 {
		return fmt.Sprint(code)
	}
	return body
}

func (c chat) revert(request *spindlev1.RevertThreadRequest) error {
	request.ThreadId = c.id
	return second(c.threads.RevertThread(c.tb.Context(), request))
}

func keeping(turn *spindlev1.Turn) *spindlev1.RevertThreadRequest {
	return &spindlev1.RevertThreadRequest{Point: &spindlev1.RevertThreadRequest_LastTurnId{LastTurnId: turn.GetId()}}
}

func dropping(turn *spindlev1.Turn) *spindlev1.RevertThreadRequest {
	return &spindlev1.RevertThreadRequest{Point: &spindlev1.RevertThreadRequest_BeforeTurnId{BeforeTurnId: turn.GetId()}}
}

// tarOf packs files, given as name and content.
func tarOf(t testing.TB, files ...string) []byte {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for file := range slices.Chunk(files, 2) {
		check(t, writer.WriteHeader(&tar.Header{Name: file[0], Mode: 0o644, Size: int64(len(file[1]))}))
		must(writer.Write([]byte(file[1])))(t)
	}
	check(t, writer.Close())
	return archive.Bytes()
}

func (c caller) threadWith(files ...string) chat {
	spec := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: tarOf(c.tb, files...)}}}
	return c.create(&spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}}})
}

func (c *cluster) storedBytes() (total int64) {
	check(c.t, filepath.WalkDir(c.objectStore, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			total += must(entry.Info())(c.t).Size()
		}
		return err
	}))
	return total
}

func TestARevertTakesHistoryAndFilesBackAndCanItselfBeUndone(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	thread := c.threadWith("f", "zero\n")
	one, two, three := thread.ask("echo one > f"), thread.ask("echo two > f; touch extra"), thread.ask("echo three > f; sleep 600 &> /dev/null &")
	must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Name: new("kept")}))(t)
	check(t, thread.revert(keeping(one)))
	equal(t, "files", []string{thread.file("f"), thread.file("extra")}, []string{"one\n", "404"})
	equal(t, "the thread", []string{thread.get().GetName(), thread.get().GetLastTurnId()}, []string{"kept", one.GetId()})
	four := thread.ask("cat f; echo four > f")
	contains(t, four.GetAnswer(), "Output:\none\n")
	if prompt := c.lastRequest().Field("input").Raw; strings.Contains(prompt, "echo two") || !strings.Contains(prompt, "echo one") || strings.Contains(prompt, "workspace_moved") {
		t.Errorf("the prompt after a revert is %s", prompt)
	}
	equal(t, "turns", thread.turnIDs(), []string{one.GetId(), four.GetId()})
	equal(t, "history", thread.userTexts(), []string{"echo one > f", "cat f; echo four > f"})
	stored(t, 0, thread.follow(0, nil))

	fork, ofDropped := thread.fork(""), thread.fork(two.GetId())
	equal(t, "a fork's turns", fork.turnIDs(), []string{one.GetId(), four.GetId()})
	equal(t, "those of one at a dropped turn", ofDropped.turnIDs(), []string{one.GetId(), two.GetId()})
	check(t, thread.revert(keeping(three)))
	c.restart(c.orchestrator)
	equal(t, "turns", thread.turnIDs(), []string{one.GetId(), two.GetId(), three.GetId()})
	equal(t, "files", []string{thread.file("f"), fork.file("f"), ofDropped.file("f")}, []string{"three\n", "four\n", "two\n"})

	thread.remove()
	check(t, fork.revert(dropping(one)))
	equal(t, "turns", fork.turnIDs(), nil)
	contains(t, fork.ask("cat f").GetAnswer(), "Output:\nzero\n")
	running := fork.send("sleep 600")
	wantCode(t, fork.revert(keeping(one)), codes.FailedPrecondition, "running")
	fork.await(fork.interrupt(running), interrupted)
	wantCode(t, ofDropped.revert(keeping(four)), codes.NotFound)
}

func TestForksStoreAlmostNothingAndDeletingFreesWhatOnlyOneUsed(t *testing.T) {
	t.Parallel()
	const large = 2 << 20
	c := newCluster(t, obey)
	empty := c.storedBytes()
	parent := c.newThread()
	shared := parent.ask(fmt.Sprintf("head -c %d /dev/urandom > shared; sha256sum shared > sum", large))
	parent.saved(parent.ask(fmt.Sprintf("head -c %d /dev/urandom > own", large)))
	before := c.storedBytes()
	var forks []chat
	for range 10 {
		fork := parent.fork(shared.GetId())
		fork.saved(fork.ask("date > note"))
		forks = append(forks, fork)
	}
	if added := c.storedBytes() - before; added > large/50 {
		t.Errorf("ten forks added %d bytes", added)
	}
	parent.remove()
	if left := c.storedBytes(); left < large || left > large*11/10 {
		t.Errorf("%d bytes are left of the parent's %d", left, before)
	}
	grandchild := forks[0].fork("")
	for _, fork := range forks {
		fork.remove()
	}
	contains(t, grandchild.ask("sha256sum -c sum; ls").GetAnswer(), "Output:\nshared: OK\nnote\nshared\nsum\n")
	grandchild.remove()
	equal(t, "bytes left", c.storedBytes(), empty)
	equal(t, "rows left", c.sql("SELECT (SELECT count(*) FROM orchestrator.checkpoints) + (SELECT count(*) FROM orchestrator.leftovers)"), 0)
}

func TestAWorkspaceIsDownloadedAsAFileAnArchiveOrAPatch(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	thread := c.threadWith("old", "old\n", "docs/a b.html", "<script>")
	thread.ask("echo changed > old; echo new > new; : > empty; ln -s /etc/passwd out")
	equal(t, "files", []string{thread.file("docs/a%20b.html"), thread.file("empty"), thread.file("none"), thread.file("docs"), thread.file("out")},
		[]string{"<script>", "", "404", "400", "400"})
	_, patch := c.rest("GET", thread.environmentPath()+"/patch", "")
	contains(t, patch, "-old\n+changed\n", "+new\n")

	_, archive := c.rest("GET", thread.environmentPath()+"/archive/docs", "")
	var names []string
	for reader := tar.NewReader(must(gzip.NewReader(strings.NewReader(archive)))(t)); ; {
		header, err := reader.Next()
		if err == io.EOF {
			break
		}
		names = append(names, filepath.Base(must(header, err)(t).Name))
	}
	contains(t, strings.Join(names, "|"), "a b.html")

	id := thread.get().GetEnvironments()[0].GetId()
	stream := must(c.environments.Download(t.Context(), &spindlev1.DownloadRequest{EnvironmentId: id, Kind: spindlev1.DownloadKind_DOWNLOAD_KIND_FILE, Path: "new"}))(t)
	equal(t, "over gRPC", string(must(stream.Recv())(t).GetData()), "new\n")
	code, _ := c.tenant().rest("GET", thread.environmentPath()+"/files/new", "")
	equal(t, "for another tenant", code, 404)
}

func TestAThreadResumesFromItsLastCompaction(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	thread := c.create(&spindlev1.CreateThreadRequest{NoEnvironment: true})
	early := thread.ask("early")
	thread.run(compaction, completed)
	thread.ask("late")
	before, fork := c.lastRequest().Field("input").Raw, thread.fork("")
	// What a load does not read can be anything.
	c.sql("WITH spoilt AS (UPDATE orchestrator.events SET payload = 'not an event' WHERE item_turn_id = $1 RETURNING 1) SELECT count(*) FROM spoilt", early.GetId())
	c.restart(c.orchestrator)
	for _, resumed := range []chat{thread, fork} {
		resumed.ask("again")
		contains(t, c.lastRequest().Field("input").Raw, strings.TrimSuffix(before, "]"))
	}
}
