package api_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (c caller) listNames(request *spindlev1.ListThreadsRequest) (names []string) {
	c.tb.Helper()
	for request.PageSize = 2; ; {
		page := must(c.threads.ListThreads(c.tb.Context(), request))(c.tb)
		for _, thread := range page.GetThreads() {
			names = append(names, thread.GetName())
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return names
		}
	}
}

func TestThreadsAreListedByLabelAndState(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{scripted.Silence()}))
	var threads []chat
	for i := range 5 {
		labels := map[string]string{"parity": fmt.Sprint(i % 2), "small": fmt.Sprint(i < 3)}
		threads = append(threads, c.create(&spindlev1.CreateThreadRequest{Name: fmt.Sprint(i), Labels: labels, NoEnvironment: true}))
	}
	running := threads[1].send("go")
	equal(t, "all", c.listNames(&spindlev1.ListThreadsRequest{}), []string{"4", "3", "2", "1", "0"})
	equal(t, "even", c.listNames(&spindlev1.ListThreadsRequest{Label: []string{"parity=0"}}), []string{"4", "2", "0"})
	equal(t, "even and small", c.listNames(&spindlev1.ListThreadsRequest{Label: []string{"parity=0", "small=true"}}), []string{"2", "0"})
	equal(t, "running", c.listNames(&spindlev1.ListThreadsRequest{State: spindlev1.ThreadState_THREAD_STATE_RUNNING}), []string{"1"})

	queued := threads[1].submit(say("later"), spindlev1.IfBusy_IF_BUSY_QUEUE).GetTurnId()
	must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: threads[1].id, Name: new("one"), Archived: new(true)}))(t)
	for _, turnID := range []string{running, queued} {
		equal(t, "reason", threads[1].await(turnID, interrupted).GetAbortReason(), "archived")
	}
	equal(t, "not archived", c.listNames(&spindlev1.ListThreadsRequest{}), []string{"4", "3", "2", "0"})
	equal(t, "archived", c.listNames(&spindlev1.ListThreadsRequest{State: spindlev1.ThreadState_THREAD_STATE_ARCHIVED}), []string{"one"})
	wantCode(t, second(c.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: threads[1].id, Input: say("x")})), codes.FailedPrecondition, "archived")
	restored := must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: threads[1].id, Archived: new(false)}))(t)
	equal(t, "the restored thread", fmt.Sprint(restored.GetName(), " ", restored.GetState(), " ", restored.GetPreview()), "one THREAD_STATE_IDLE go")
}

func TestARepeatedCreationReturnsTheSameThread(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	responses := make([]*spindlev1.CreateThreadResponse, 6)
	var callers sync.WaitGroup
	for i := range responses {
		callers.Go(func() {
			var err error
			if responses[i], err = c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Key: "pull/7", Input: say("review")}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	created := 0
	for _, response := range responses {
		equal(t, "thread", response.GetThread().GetId(), responses[0].GetThread().GetId())
		if response.GetCreated() {
			created++
		}
	}
	equal(t, "creations", created, 1)
	thread := chat{c.caller, responses[0].GetThread().GetId()}
	thread.follow(0, nil)
	equal(t, "inputs", thread.userTexts(), []string{"review"})
	equal(t, "what the losers left", c.sql("SELECT count(*) FROM orchestrator.leftovers"), 0)
	if other := c.tenant().create(&spindlev1.CreateThreadRequest{Key: "pull/7"}); other.id == thread.id {
		t.Error("another tenant's key found the thread")
	}
}

func TestEveryChangeIsIdempotentOnItsKey(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	twice := func(method, path, body string) string {
		t.Helper()
		key := uuid.NewString()
		code, first := c.rest(method, path, body, "Idempotency-Key", key)
		if method == "POST" && strings.HasSuffix(path, "/inputs") {
			c.restart(c.orchestrator)
		}
		againCode, again := c.rest(method, path, body, "Idempotency-Key", key)
		if code != 200 || againCode != 200 || first != again {
			t.Errorf("%s %s: %d %s, then %d %s", method, path, code, first, againCode, again)
		}
		return first
	}
	twice("POST", "/v1/threads", `{"name":"only"}`)
	listed := must(c.threads.ListThreads(t.Context(), &spindlev1.ListThreadsRequest{}))(t).GetThreads()
	equal(t, "threads", len(listed), 1)
	thread := chat{c.caller, listed[0].GetId()}
	path := "/v1/threads/" + thread.id
	twice("POST", path+"/inputs", `{"input":{"text":"once"}}`)
	thread.follow(0, nil)
	equal(t, "inputs", thread.userTexts(), []string{"once"})
	twice("PATCH", path, `{"name":"renamed"}`)
	twice("POST", path+"/interrupt", `{}`)
	twice("POST", "/v1/environments", `{"id":"shared"}`)
	twice("DELETE", "/v1/environments/shared", "")

	request := &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: say("racing"), IdempotencyKey: "k"}
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := c.threads.SubmitInput(t.Context(), request); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	thread.follow(0, nil)
	equal(t, "inputs", thread.userTexts(), []string{"once", "racing"})
	request.Input = say("different")
	wantCode(t, second(c.threads.SubmitInput(t.Context(), request)), codes.InvalidArgument, "idempotency_key")
	twice("DELETE", path, "")
}

func TestDeletingAThreadLeavesOnlyItsFacts(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	kept, thread := c.newThread(), c.newThread()
	kept.ask("true")
	blobs := c.sql("SELECT count(*) FROM orchestrator.blobs")
	thread.ask("seq 100000 > to-be-deleted; touch ~/to-be-deleted")
	running := thread.send("echo started; sleep 600")
	thread.follow(0, func(e *spindlev1.Event) bool { return e.GetDelta().GetText() == "started\n" })
	follower := must(c.threads.FollowEvents(t.Context(), &spindlev1.FollowEventsRequest{ThreadId: thread.id}))(t)
	must(c.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: thread.id}))(t)

	var err error
	for err == nil {
		_, err = follower.Recv()
	}
	wantCode(t, err, codes.NotFound)
	wantCode(t, second(c.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: say("x")})), codes.NotFound)
	equal(t, "reason", c.fact(running).GetAbortReason(), "deleted")
	for _, table := range []string{"events", "turns", "blob_refs", "environments", "thread_environments", "leftovers"} {
		equal(t, table, c.sql("SELECT count(*) FROM orchestrator."+table+" WHERE thread_id = $1", thread.id), 0)
	}
	equal(t, "blobs", c.sql("SELECT count(*) FROM orchestrator.blobs"), blobs)
	check(t, filepath.WalkDir(c.executorDir, func(path string, _ fs.DirEntry, err error) error {
		if strings.Contains(path, "to-be-deleted") || strings.Contains(path, thread.id) {
			t.Errorf("%s is left", path)
		}
		return err
	}))
	kept.ask("true")
}

func TestTurnsAndItemsArePagedBothWays(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	thread := c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{ModelContextWindow: 10_000_000}})
	var turnIDs, itemIDs []string
	for i := range 7 {
		// Together these are more than one gRPC message may hold.
		turnIDs = append(turnIDs, thread.ask(strings.Repeat(fmt.Sprint(i), 400_000*min(i, 1)+1)).GetId())
	}
	for _, item := range thread.items() {
		itemIDs = append(itemIDs, item.GetId())
	}
	equal(t, "items", len(itemIDs), 3+2*7)
	equal(t, "events", len(stored(t, 0, thread.follow(0, nil))), int(thread.get().GetLastSeq()))
	for _, newestFirst := range []bool{false, true} {
		var turns, items []string
		for request := (&spindlev1.ListTurnsRequest{ThreadId: thread.id, PageSize: 2, NewestFirst: newestFirst}); len(turns) == 0 || request.GetPageToken() != ""; {
			page := must(c.threads.ListTurns(t.Context(), request))(t)
			for _, turn := range page.GetTurns() {
				turns = append(turns, turn.GetId())
			}
			request.PageToken = page.GetNextPageToken()
		}
		for request := (&spindlev1.ListItemsRequest{ThreadId: thread.id, PageSize: 4, NewestFirst: newestFirst}); len(items) == 0 || request.GetPageToken() != ""; {
			page := must(c.threads.ListItems(t.Context(), request))(t)
			for _, item := range page.GetItems() {
				items = append(items, item.GetId())
			}
			request.PageToken = page.GetNextPageToken()
		}
		if newestFirst {
			slices.Reverse(turns)
			slices.Reverse(items)
		}
		equal(t, "turns", turns, turnIDs)
		equal(t, "items", items, itemIDs)
	}
	ofTurn := must(c.threads.ListItems(t.Context(), &spindlev1.ListItemsRequest{ThreadId: thread.id, TurnId: turnIDs[1]}))(t)
	if items := ofTurn.GetItems(); len(items) != 2 || items[0].GetId() != itemIDs[5] || ofTurn.GetNextPageToken() != "" {
		t.Errorf("the second turn has %d items", len(items))
	}
}

func TestNULIsStoredListedAndResumed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	const odd = "a\x00b"
	thread := c.create(&spindlev1.CreateThreadRequest{Name: odd, Key: odd, Labels: map[string]string{"k": odd}, IdempotencyKey: odd})
	turn := thread.ask(odd)
	c.restart(c.orchestrator)
	thread.ask("next")
	equal(t, "answer", turn.GetAnswer(), "The scripted model heard: "+odd)
	equal(t, "preview", thread.get().GetPreview(), odd)
	equal(t, "names", c.listNames(&spindlev1.ListThreadsRequest{Label: []string{"k=" + odd}}), []string{odd})
	equal(t, "the fact's label", c.fact(turn.GetId()).GetLabels()["k"], odd)
	c.checkPrompts()
}

func TestSettingsAreFixedWhenATurnStarts(t *testing.T) {
	t.Parallel()
	held, release := gate()
	c := newCluster(t, steps(reply{scripted.Hold(held), scripted.Command("touch f")}))
	thread := c.create(&spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{ReasoningEffort: "low"}})
	first := thread.send("one")
	must(c.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: thread.id, Settings: &spindlev1.Settings{
		Model: "another", Permissions: &spindlev1.Permissions{SandboxMode: spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY},
	}}))(t)
	release()
	thread.await(first, completed)
	equal(t, "the running turn's model", c.request(1).Field("model").String(), "gpt-5.5")
	equal(t, "effort", c.request(1).Field("reasoning").Get("effort").String(), "low")
	contains(t, c.request(1).LastOutput(), "exited with code 0")

	equal(t, "the effort that was not changed", thread.ask("two").GetSettings().GetReasoningEffort(), "low")
	equal(t, "the next turn's model", c.request(3).Field("model").String(), "another")
	contains(t, c.request(3).LastOutput(), "Read-only file system")
	contains(t, string(c.request(3).Body), "The workspace is read-only")
}

func selecting(ids ...string) *spindlev1.CreateThreadRequest {
	request := &spindlev1.CreateThreadRequest{}
	for _, id := range ids {
		request.Environments = append(request.Environments, &spindlev1.EnvironmentChoice{Choice: &spindlev1.EnvironmentChoice_Id{Id: id}})
	}
	return request
}

func TestAThreadSelectsSeveralEnvironments(t *testing.T) {
	t.Parallel()
	c := newCluster(t, steps(reply{
		scripted.Command("cat hello; echo $WHO"),
		scripted.Patch("*** Begin Patch\n*** Environment ID: second\n*** Add File: new\n+x\n*** End Patch"),
		scripted.Call("exec_command", args{"cmd": "ls", "environment_id": "second"}),
	}))
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	check(t, files.WriteHeader(&tar.Header{Name: "hello", Mode: 0o644, Size: 9}))
	must(files.Write([]byte("uploaded\n")))(t)
	check(t, files.Close())
	first := must(c.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Id: "first", Spec: &spindlev1.EnvironmentSpec{
		Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{Archive: archive.Bytes()}}, Env: map[string]string{"WHO": "me"},
	}}))(t)
	equal(t, "stored bytes of the upload", len(first.GetSpec().GetUpload().GetArchive()), 0)
	must(c.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Id: "second"}))(t)
	wantCode(t, second(c.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Id: "second"})), codes.AlreadyExists)
	wantCode(t, second(c.threads.CreateThread(t.Context(), selecting("first", "third"))), codes.InvalidArgument, "environments[1].id", "third")
	wantCode(t, second(c.threads.CreateThread(t.Context(), selecting("first", "first"))), codes.InvalidArgument, "environments[1].id", "twice")
	wantCode(t, second(c.tenant().threads.CreateThread(t.Context(), selecting("first"))), codes.InvalidArgument, "no environment first")

	thread := c.create(selecting("first", "second"))
	diffs := thread.ask("go").GetDiffs()
	outputs := c.request(1).Outputs()
	contains(t, outputs[0].Text, "uploaded\nme\n")
	contains(t, outputs[2].Text, "Output:\nnew\n")
	contains(t, c.request(0).Tools()[0].Parameters, "environment_id")
	if len(diffs) != 1 || diffs[0].GetEnvironmentId() != "second" {
		t.Errorf("diffs = %v", diffs)
	}

	page := must(c.environments.ListEnvironments(t.Context(), &spindlev1.ListEnvironmentsRequest{PageSize: 1}))(t)
	next := must(c.environments.ListEnvironments(t.Context(), &spindlev1.ListEnvironmentsRequest{PageToken: page.GetNextPageToken()}))(t)
	equal(t, "the pages", page.GetEnvironments()[0].GetId()+" "+next.GetEnvironments()[0].GetId(), "first second")
	remove := &spindlev1.DeleteEnvironmentRequest{EnvironmentId: "second"}
	wantCode(t, second(c.environments.DeleteEnvironment(t.Context(), remove)), codes.FailedPrecondition, "selected")
	must(c.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: thread.id}))(t)
	must(c.environments.DeleteEnvironment(t.Context(), remove))(t)
	equal(t, "the environment that outlives the thread", must(c.environments.GetEnvironment(t.Context(), &spindlev1.GetEnvironmentRequest{EnvironmentId: "first"}))(t), first)
}
