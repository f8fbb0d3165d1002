package api_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/facts"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

var withHostFolders = &spindlev1.Allowance{HostFolders: true}

func TestTenantsAreMadeListedAndChanged(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	create := func(name, key string) (*spindlev1.Tenant, error) {
		return c.tenants().CreateTenant(t.Context(), &spindlev1.CreateTenantRequest{Name: name, Allowance: withHostFolders, IdempotencyKey: key})
	}
	first := must(create("b", "once"))(t)
	c.sql(`WITH lost AS (DELETE FROM orchestrator.receipts RETURNING 1) SELECT count(*) FROM lost`)
	equal(t, "a repeat whose receipt was lost", must(create("b", "once"))(t), first)
	wantCode(t, second(create("b", "")), codes.AlreadyExists)
	wantCode(t, second(create("../b", "")), codes.InvalidArgument, "name")
	must(create("a", ""))(t)
	var names []string
	for request := (&spindlev1.ListTenantsRequest{PageSize: 1}); len(names) == 0 || request.GetPageToken() != ""; {
		page := must(c.tenants().ListTenants(t.Context(), request))(t)
		names, request.PageToken = append(names, page.GetTenants()[0].GetName()), page.GetNextPageToken()
	}
	equal(t, "the tenants", names, []string{"a", "b", "default"})

	owner := team{cluster: c, name: "b"}.as(admin)
	check(t, owner.putPolicy(&spindlev1.Policy{Settings: &spindlev1.Settings{Timezone: "UTC"}}))
	update := &spindlev1.UpdateTenantRequest{Tenant: "b", Allowance: &spindlev1.Allowance{ThreadRetention: durationpb.New(time.Hour)}, ExpectedVersion: new(int64(0))}
	wantCode(t, second(c.tenants().UpdateTenant(t.Context(), update)), codes.FailedPrecondition, "at version 1")
	update.ExpectedVersion = new(int64(1))
	equal(t, "the version", must(c.tenants().UpdateTenant(t.Context(), update))(t).GetVersion(), 2)
	own := must(spindlev1.NewConfigurationServiceClient(owner.conn).GetConfiguration(t.Context(), &spindlev1.GetConfigurationRequest{}))(t)
	equal(t, "the allowance that the tenant sees", own.GetAllowance(), update.GetAllowance())
	equal(t, "its own settings", own.GetPolicy().GetSettings().GetTimezone(), "UTC")
}

func TestOnlyANamedTenantReachesTheHost(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	dir, owner := c.folder("file", classified), c.team(withHostFolders)
	mounted, paths := &spindlev1.EnvironmentSpec{Mounts: []string{dir}}, &spindlev1.Settings{Permissions: &spindlev1.Permissions{ReadablePaths: []string{dir}}}
	must(owner.putAgent("mounts", &spindlev1.AgentSpec{Environment: mounted}))(t)
	must(owner.putAgent("paths", &spindlev1.AgentSpec{Settings: paths}))(t)
	shared := must(owner.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Spec: mounted}))(t)
	ways := map[string]*spindlev1.CreateThreadRequest{
		"a bound folder":       {Environments: bound(dir)},
		"a shared environment": {Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Id{Id: shared.GetId()}}}},
		"an agent's mount":     {Agent: &spindlev1.AgentChoice{Name: "mounts"}},
		"an agent's paths":     {Agent: &spindlev1.AgentChoice{Name: "paths"}},
		"a thread's paths":     {Settings: paths},
	}
	threads, read := map[string]chat{}, "cat "+dir+"/file"
	for way, request := range ways {
		threads[way] = owner.create(request)
		contains(t, threads[way].ask(read).GetAnswer(), classified)
	}

	owner.allow(nil)
	expectNothing := func(way string, thread chat) {
		t.Helper()
		turn := must(owner.threads.GetTurn(t.Context(), &spindlev1.GetTurnRequest{ThreadId: thread.id, TurnId: thread.send(read), Wait: durationpb.New(patience)}))(t)
		// A path below /tmp now means the sandbox's own.
		if told := turn.GetAnswer() + turn.GetError().GetMessage(); !strings.Contains(told, "host_folders") && !strings.Contains(told, "/file: No such file") {
			t.Errorf("by %s, a turn gives %v", way, turn)
		}
	}
	for way, thread := range threads {
		expectNothing(way, thread)
		if created, err := owner.threads.CreateThread(t.Context(), ways[way]); err == nil {
			expectNothing("a new thread with "+way, chat{owner.caller, created.GetThread().GetId()})
		} else {
			wantCode(t, err, codes.PermissionDenied, "host_folders")
		}
		if fork, err := owner.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: thread.id}); err == nil {
			expectNothing("a fork with "+way, chat{owner.caller, fork.GetId()})
		} else {
			wantCode(t, err, codes.PermissionDenied, "host_folders")
		}
	}
	plain := owner.newThread()
	wantCode(t, second(c.threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Environments: bound(t.TempDir())})), codes.PermissionDenied, "--allow-dir")
	for _, err := range []error{
		second(owner.putAgent("mounts", &spindlev1.AgentSpec{Environment: mounted, Description: "again"})),
		owner.putPolicy(&spindlev1.Policy{Settings: paths}),
		second(owner.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{Spec: mounted})),
		second(owner.threads.UpdateThread(t.Context(), &spindlev1.UpdateThreadRequest{ThreadId: plain.id, Settings: paths})),
		second(owner.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: plain.id, Input: &spindlev1.Input{Text: read, Settings: paths}})),
	} {
		wantCode(t, err, codes.PermissionDenied, "host_folders")
	}
	wantCode(t, second(owner.threads.InspectWorkspace(t.Context(), &spindlev1.InspectWorkspaceRequest{ThreadId: threads["a bound folder"].id, Command: read})), codes.PermissionDenied, "host_folders")
	code, _ := owner.rest("GET", threads["a bound folder"].environmentPath()+"/files/file", "")
	equal(t, "the status of a download", code, 403)
	contains(t, plain.ask("echo still working").GetAnswer(), "still working")

	owner.allow(withHostFolders)
	contains(t, threads["a bound folder"].ask(read).GetAnswer(), classified)
}

func TestAnApprovalGivesNoHostPathOnceTheAllowanceIsGone(t *testing.T) {
	t.Parallel()
	var other string
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.Step() > 0 {
			return reply{scripted.Text(r.LastOutput())}
		}
		return reply{scripted.Call("exec_command", args{
			"cmd": "cat " + other + "/file", "sandbox_permissions": "with_additional_permissions", "justification": "it has to",
			"additional_permissions": args{"file_system": args{"read": []string{other}}},
		})}
	})
	other = c.folder("file", classified)
	owner := c.team(withHostFolders)
	thread := owner.guarded(c.folder(), workspaceWrite, onRequest)
	// The turn changes hands while it waits, and its new owner has never met the tenant.
	turn := thread.send("go")
	thread.question()
	c.restart(c.orchestrator)
	thread.decide(accept)
	contains(t, thread.await(turn, completed).GetAnswer(), classified)

	turn = thread.send("again")
	thread.question()
	owner.allow(nil)
	thread.decide(accept)
	contains(t, thread.await(turn, completed).GetAnswer(), "host_folders")
}

// filesWith lists the files below some folders that have a text in their paths or their content.
func filesWith(text string, dirs ...string) (found []string) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // What goes meanwhile is not there.
			var content []byte
			if err == nil && entry.Type().IsRegular() {
				content, _ = os.ReadFile(path) //nolint:gosec // The folders are the test's own.
			}
			if strings.Contains(path, text) || bytes.Contains(content, []byte(text)) {
				found = append(found, path)
			}
			return nil
		})
	}
	return found
}

func isRunning(marker string) bool {
	lines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	return slices.ContainsFunc(lines, func(path string) bool {
		line, _ := os.ReadFile(path)
		return bytes.Contains(line, []byte(marker))
	})
}

func TestADeletedTenantLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey, options{orchestrator: shortPatience})
	awayDir, marker := t.TempDir(), uuid.NewString()
	away := c.addExecutor(named("away"), func(config *executor.Config) { config.DataDir = awayDir })
	doomed, neighbour := c.team(nil), c.team(nil)
	kept := neighbour.threadWith("file", "kept")
	kept.saved(kept.ask("true"))

	records := ownRecords(doomed)
	must(doomed.threads.ForkThread(t.Context(), &spindlev1.ForkThreadRequest{ThreadId: records["thread_id"], IdempotencyKey: "fork"}))(t)
	must(doomed.environments.CreateEnvironment(t.Context(), &spindlev1.CreateEnvironmentRequest{}))(t)
	must(c.tenants().UpdateTenant(t.Context(), &spindlev1.UpdateTenantRequest{Tenant: doomed.name, Allowance: withHostFolders, IdempotencyKey: "allow"}))(t)
	remote := doomed.create(&spindlev1.CreateThreadRequest{Environments: []*spindlev1.EnvironmentChoice{
		{Choice: &spindlev1.EnvironmentChoice_Create{Create: &spindlev1.EnvironmentSpec{ExecutorLabels: map[string]string{"name": "away"}}}},
	}})
	remote.saved(remote.ask("echo " + classified + " | tee file ~/file /tmp/file"))
	away.crash()
	for _, kind := range []string{"repositories", "images", "of-a-later-release"} {
		writeFile(t, c.executorDir, filepath.Join(kind, doomed.id, "entry", "file"), classified)
	}
	dir := c.folder()
	running := doomed.threadIn(dir)
	ended := running.watch(running.send("touch begun; sh -c 'sleep 1000; : " + marker + "'"))
	awaitFile(t, dir, "begun")
	for _, place := range []string{c.executorDir, awayDir, c.objectStore} {
		if len(filesWith(doomed.id, place)) == 0 {
			t.Fatalf("the tenant has nothing in %s to begin with", place)
		}
	}

	must(c.tenants().DeleteTenant(t.Context(), &spindlev1.DeleteTenantRequest{Tenant: doomed.name}))(t)
	wantCode(t, doomed.whoAmI(), codes.Unauthenticated)
	ended("not valid")
	// Whatever this one had done of the purge, its successor finishes it.
	c.orchestrator.crash()
	c.restart(c.orchestrator)
	eventually(t, "the purge", func() bool {
		return must(c.tenants().ListTenants(t.Context(), &spindlev1.ListTenantsRequest{Deleted: true}))(t).GetTenants()[0].GetPurgeTime() != nil
	})
	equal(t, "whether its command is running", isRunning(marker), false)
	equal(t, "the tables with its id", c.tablesWith(doomed.id), []string{"metadata.deleted_tenants"})
	equal(t, "the tables with its content", c.tablesWith(classified), nil)
	equal(t, "its files", slices.Concat(filesWith(doomed.id, c.executorDir, c.objectStore), filesWith(classified, c.executorDir, c.objectStore)), nil)
	equal(t, "whether its bound folder is left alone", exists(dir, "begun"), true)
	js := must(facts.Connect(c.nats.URL, "", "test"))(t)
	defer js.Conn().Close()
	stream := must(must(js.Stream(t.Context(), facts.Stream))(t).Info(t.Context(), jetstream.WithSubjectFilter(">")))(t)
	equal(t, "the facts in NATS", stream.State.Subjects, map[string]uint64{facts.Subject(neighbour.id): 1})
	equal(t, "the operator's record", c.story(&auditFilter{Subject: doomed.name, Method: "DeleteTenant"}), []string{"bootstrap DeleteTenant OK"})

	// An executor that returns is told, however long ago it was, and by a node that has only heard of it.
	c.execute(`UPDATE metadata.deleted_tenants SET delete_time = delete_time - interval '1 year'`)
	c.restart(c.orchestrator)
	away.start()
	eventually(t, "the other executor's files to go", func() bool {
		return len(filesWith(doomed.id, awayDir, c.objectStore))+len(filesWith(classified, awayDir)) == 0
	})
	contains(t, kept.ask("cat file").GetAnswer(), "kept")
}

func TestIdleThreadsExpireByTheirTenantsPolicy(t *testing.T) {
	t.Parallel()
	held, release := gate()
	defer release()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() == "wait" {
			return reply{scripted.Hold(held)}
		}
		return obey(r)
	})
	brief, patient := c.team(nil), c.team(&spindlev1.Allowance{ThreadRetention: durationpb.New(time.Hour)})
	spared := []chat{c.newThread(), patient.newThread(), brief.newThread()}
	spared[2].send("wait")
	idle, ephemeral := brief.newThread(), brief.create(&spindlev1.CreateThreadRequest{Ephemeral: true})
	idle.saved(idle.ask("echo " + classified + " >file"))
	workspace := idle.get().GetEnvironments()[0].GetId()

	brief.allow(&spindlev1.Allowance{ThreadRetention: durationpb.New(time.Millisecond)})
	eventually(t, "the idle threads to go, with their files", func() bool {
		return c.sql(`SELECT count(*) FROM orchestrator.events WHERE thread_id IN ($1, $2)`, idle.id, ephemeral.id) == 0 && filesWith(workspace, c.executorDir, c.objectStore) == nil
	})
	wantCode(t, second(brief.threads.GetThread(t.Context(), &spindlev1.GetThreadRequest{ThreadId: idle.id})), codes.NotFound)
	for _, thread := range spared {
		thread.get()
	}
}
