package api_test

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	oteltrace "go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/outbound"
	"github.com/spindle/spindle/internal/secret"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// The values share the part that is searched for.
const (
	telltale                     = "c0ffee5ec12e7"
	gitToken, apiToken, modelKey = "git-" + telltale + "-1", "api-" + telltale + "-2", "key-" + telltale + "-3"
)

func TestAnAgentClonesAndPushesAndNoValueIsAnywhere(t *testing.T) {
	t.Parallel()
	n, spans, log := newIntranet(t, gitToken), tracetest.NewSpanRecorder(), must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	t.Cleanup(func() { log.Close() })
	c := newCluster(t, obey, n.reach(options{log: log, tracing: func(string) oteltrace.TracerProvider {
		return trace.NewTracerProvider(trace.WithSpanProcessor(spans))
	}}, outbound.Config{}))
	team := c.team(insiders())
	creation := &spindlev1.CreateThreadRequest{Environments: cloneOf(n.url("git") + "/repo"), IdempotencyKey: "creation"}
	wantCode(t, second(team.threads.CreateThread(t.Context(), creation)), codes.InvalidArgument, "store a token for its host")

	code, answer := team.rest(http.MethodPut, "/v1/secrets/API_TOKEN", fmt.Sprintf(`{"value": %q, "use": {"hosts": {"hosts": [%q]}}}`, apiToken, n.host("api")))
	equal(t, answer, code, http.StatusOK)
	team.putSecret("MODEL_KEY", modelKey, forProvider("test", nil))
	refused := team.tryPutSecret("BAD", apiToken+"\n", forHosts(nil, "a.test"))
	wantCode(t, refused, codes.InvalidArgument, "one line")
	creation.Secrets = []*spindlev1.PutSecretRequest{{Name: "GIT_TOKEN", Value: gitToken, Use: forHosts(nil, n.host("git"))}}
	thread := team.as(member).online(creation)

	equal(t, "the work", thread.prints(`set -e; git commit -q --allow-empty -m pushed; git push -q origin HEAD:work
		git clone -q -b work https://me:$GIT_TOKEN@`+n.host("git")+`/repo copy; git -C copy log -1 --format=%s`), "pushed")
	contains(t, n.git("-C", "repo", "log", "work"), "pushed")
	equal(t, "the echoes", thread.prints(fmt.Sprintf(`for url in %s %s; do curl -sS -H "Authorization: $API_TOKEN" $url; done | tee echoes`, n.url("api"), n.url("wiki"))),
		"you sent ["+strings.Repeat("*", len(apiToken))+"]\nyou sent ["+secret.Placeholder("API_TOKEN")+"]")
	equal(t, "what its host got", n.lastHeard("api"), apiToken)
	equal(t, "the model's key", c.lastRequest().Header.Get("Authorization"), "Bearer "+modelKey)

	// The pattern does not match itself, and the last line shows that the search would find what is there.
	search := `search() { grep -rlas "$1" /workspace ~ /tmp /etc /run /.spindle /dev/shm /proc/[0-9]*/environ /proc/[0-9]*/cmdline; }
		search 'c0ffee5e[c]12e7'; grep -rl 'PRIVATE KE[Y]' /.spindle; env | grep MODEL_KEY; search 'API_TOKEN-[p]laceholder' | grep -c -m1 environ`
	equal(t, "the sandbox's own search", thread.prints(search), "1")
	team.fact(thread.ask("true").GetId())
	_, listed := team.rest(http.MethodGet, "/v1/threads/"+thread.id+"/secrets", "")
	_, audited := team.rest(http.MethodGet, "/v1/audit", "")
	c.executor.stop() // Its checkpoints are now in the object store.
	places := map[string][2]string{
		"the API's answers": {fmt.Sprint(answer, listed, refused), "GIT_TOKEN"},
		"the audit log":     {audited, "PutSecret"},
		"the thread":        {fmt.Sprint(thread.get(), thread.items()), "echoes"},
		"the prompts":       {string(c.lastRequest().Body), "echoes"},
		"the traces":        {fmt.Sprint(tracetest.SpanStubsFromReadOnlySpans(spans.Ended())), "StoreSecret"},
		"the logs":          {readFile(t, filepath.Dir(log.Name()), "log"), "created a thread"},
		"the database":      {c.dump(), hex.EncodeToString([]byte("echoes"))},
		"the executor":      {allFiles(t, c.executorDir), "you sent"},
		"the checkpoints":   {allFiles(t, c.objectStore), ""},
	}
	c.executor.start()
	places["a restored checkpoint"] = [2]string{c.restoredElsewhere(thread, "grep -ras '' . | head -c 8000; cat echoes"), "you sent"}
	login := base64.StdEncoding.EncodeToString([]byte("x-access-token:" + gitToken))
	for name, place := range places {
		if !strings.Contains(place[0], place[1]) || place[0] == "" {
			t.Errorf("%s: the search is blind, for it does not find %q", name, place[1])
		}
		for _, spelling := range []string{telltale, hex.EncodeToString([]byte(telltale)), login, hex.EncodeToString([]byte(login))} {
			if strings.Contains(place[0], spelling) {
				t.Errorf("%s: a value is there, as %s", name, spelling)
			}
		}
	}
}

// restoredElsewhere runs a command in a fork, whose files come from a checkpoint.
func (c *cluster) restoredElsewhere(parent chat, command string) string {
	fork := parent
	fork.id = must(parent.threads.ForkThread(c.t.Context(), &spindlev1.ForkThreadRequest{ThreadId: parent.id}))(c.t).GetId()
	return fork.prints(command)
}

// dump returns every row of every table, with bytes in hex.
func (c *cluster) dump() string {
	ctx := c.t.Context()
	conn := must(pgx.Connect(ctx, c.postgresURL))(c.t)
	defer conn.Close(ctx)
	rows := must(conn.Query(ctx, "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"))(c.t)
	var all strings.Builder
	for _, table := range must(pgx.CollectRows(rows, pgx.RowTo[string]))(c.t) {
		must(conn.PgConn().CopyTo(ctx, &all, "COPY (SELECT * FROM "+table+") TO STDOUT"))(c.t)
	}
	return all.String()
}

func allFiles(t *testing.T, dir string) string {
	var all bytes.Buffer
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			_, err = io.WriteString(&all, readFile(t, dir, name))
		}
		return err
	}))
	return all.String()
}

func TestAReplacementReachesARunningProcess(t *testing.T) {
	t.Parallel()
	n := newIntranet(t, "")
	c := newCluster(t, obey, n.reach(options{nodes: 2}, outbound.Config{}))
	thread := c.team(insiders()).online(nil)
	check(t, thread.tryPutOwnSecret("TOKEN", "the-first-value", forHosts(nil, n.host("api"))))
	turnID := thread.send(`until curl -sS -H "Authorization: $TOKEN" ` + n.url("api") + ` | grep placeholder; do sleep 0.1; done`)
	eventually(t, "the first value", func() bool { return n.lastHeard("api") == "the-first-value" })
	check(t, thread.tryPutOwnSecret("TOKEN", "the-second-value", nil))
	eventually(t, "the second value", func() bool { return n.lastHeard("api") == "the-second-value" })
	must(thread.secrets().DeleteThreadSecret(t.Context(), &spindlev1.DeleteThreadSecretRequest{ThreadId: thread.id, Name: "TOKEN"}))(t)
	contains(t, thread.await(turnID, completed).GetAnswer(), "you sent ["+secret.Placeholder("TOKEN")+"]")
}

func TestWhichThreadsHaveWhichSecrets(t *testing.T) {
	t.Parallel()
	n := newIntranet(t, "")
	c := newCluster(t, obey, n.reach(options{}, outbound.Config{}))
	team, strangers := c.team(insiders()), c.team(insiders())
	team.putSecret("SHARED", "the-tenants-value", forHosts(nil, n.host("api")))
	team.putSecret("RELEASE", "the-agents-value", forHosts(&spindlev1.HostCredential{Agents: []string{"releaser"}}, n.host("api")))
	must(spindlev1.NewAgentServiceClient(team.conn).PutAgent(t.Context(), &spindlev1.PutAgentRequest{Name: "releaser", Spec: &spindlev1.AgentSpec{}}))(t)
	own := team.online(nil)
	check(t, own.tryPutOwnSecret("SHARED", "the-threads-value", forHosts(nil, n.host("api"))))

	// Anyone can spell a placeholder, so having its variable is not what counts.
	send := fmt.Sprintf(`curl -sS -H "Authorization: %s %s" %s`, secret.Placeholder("SHARED"), secret.Placeholder("RELEASE"), n.url("api"))
	expect := func(who string, run func(string) string, shared, release string) {
		t.Helper()
		run(send)
		equal(t, who, n.lastHeard("api"), shared+" "+release)
	}
	expect("a thread with its own", own.prints, "the-threads-value", secret.Placeholder("RELEASE"))
	named := func() []int { return []int{c.told("$SHARED, for " + n.host("api")), c.told("$RELEASE, for")} }
	equal(t, "the names that its model is told", named(), []int{1, 0})
	expect("its fork", func(command string) string { return c.restoredElsewhere(own, command) }, "the-tenants-value", secret.Placeholder("RELEASE"))
	expect("the agent's", team.online(&spindlev1.CreateThreadRequest{Agent: &spindlev1.AgentChoice{Name: "releaser"}}).prints, "the-tenants-value", "the-agents-value")
	equal(t, "the names that the agent's model is told", named(), []int{1, 1})
	expect("another tenant's", strangers.online(nil).prints, secret.Placeholder("SHARED"), secret.Placeholder("RELEASE"))
	equal(t, "the names that its model is told", named(), []int{0, 0})
	contains(t, team.newThread().prints(send), "403")

	theirs := own
	theirs.caller = strangers.caller
	wantCode(t, theirs.tryPutOwnSecret("SHARED", "a-strangers-value", nil), codes.NotFound)
	wantCode(t, team.as(member).tryPutSecret("SHARED", "a-members-value", nil), codes.PermissionDenied)

	c.metadata.stop()
	expect("in an outage", own.prints, "the-threads-value", secret.Placeholder("RELEASE"))
	c.metadata.start()
	failing := &spindlev1.CreateThreadRequest{Secrets: []*spindlev1.PutSecretRequest{{Name: "GOOD", Value: "a-good-value", Use: forHosts(nil, "a.test")}, {Name: "BAD"}}}
	eventually(t, "the metadata service", func() bool { return team.tryPutSecret("SHARED", "the-tenants-value", nil) == nil })
	wantCode(t, second(team.threads.CreateThread(t.Context(), failing)), codes.InvalidArgument, "secrets[1]")
	must(team.threads.DeleteThread(t.Context(), &spindlev1.DeleteThreadRequest{ThreadId: own.id}))(t)
	equal(t, "the secrets that are left", c.sql("SELECT count(*) FROM metadata.secrets"), 2)
}

func TestRotatingAndLosingTheEncryptionKey(t *testing.T) {
	t.Parallel()
	const secondKey = "another key - of thirty-two characters or more"
	n := newIntranet(t, "")
	c := newCluster(t, obey, n.reach(options{}, outbound.Config{}))
	team := c.team(insiders())
	team.putSecret("TOKEN", apiToken, forHosts(nil, n.host("api")))
	states := func(listed *spindlev1.ListEncryptionKeysResponse) (states string) {
		for _, key := range listed.GetKeys() {
			states += fmt.Sprint(strings.TrimPrefix(key.GetState().String(), "ENCRYPTION_KEY_STATE_"), ":", key.GetSecrets(), " ")
		}
		return states
	}
	restartWith := func(keys, want string) {
		t.Helper()
		c.encryptionKey = keys
		c.restart(c.metadata)
		eventually(t, want, func() bool {
			listed, _ := c.secrets().ListEncryptionKeys(t.Context(), &spindlev1.ListEncryptionKeysRequest{})
			return states(listed) == want
		})
	}
	restartWith(secondKey+","+firstEncryptionKey, "CURRENT:0 NEEDED:1 ")
	equal(t, "after re-encrypting", states(must(c.secrets().ReencryptSecrets(t.Context(), &spindlev1.ReencryptSecretsRequest{}))(t)), "CURRENT:1 UNUSED:0 ")

	restartWith(firstEncryptionKey, "CURRENT:0 LOST:1 ")
	equal(t, "unreadable", must(team.secrets().ListSecrets(t.Context(), &spindlev1.ListSecretsRequest{}))(t).GetSecrets()[0].GetUnreadable(), true)
	thread, send := team.online(nil), `curl -sS -H "Authorization: $TOKEN" `+n.url("api")
	contains(t, thread.prints(send), "TOKEN cannot be decrypted")
	wantCode(t, team.tryPutSecret("TOKEN", apiToken, nil), codes.FailedPrecondition, "give that again")
	restartWith("", "LOST:1 ")
	wantCode(t, team.tryPutSecret("NEW", apiToken, forHosts(nil, "a.test")), codes.FailedPrecondition, "SPINDLE_ENCRYPTION_KEY")

	restartWith(secondKey, "CURRENT:1 ")
	thread.ask("until " + send + " | grep sent; do sleep 0.1; done")
	equal(t, "what its host got", n.lastHeard("api"), apiToken)
}

func TestAValueOpensOnlyInItsOwnRow(t *testing.T) {
	t.Parallel()
	c := newCluster(t, obey)
	team, thief := c.team(nil), c.team(nil)
	for _, name := range []string{"MOVED", "RENAMED", "REDIRECTED", "UNTOUCHED"} {
		team.putSecret(name, apiToken, forHosts(nil, "a.test"))
	}
	thief.putSecret("OWN", apiToken, forHosts(nil, "b.test"))
	c.sql("UPDATE metadata.secrets SET tenant_id = $1 WHERE name = 'MOVED' RETURNING 1", thief.id)
	c.sql("UPDATE metadata.secrets SET name = 'OTHER' WHERE name = 'RENAMED' RETURNING 1")
	c.sql("UPDATE metadata.secrets SET use = (SELECT use FROM metadata.secrets WHERE name = 'OWN') WHERE name = 'REDIRECTED' RETURNING 1")
	var readable []string
	for _, tenant := range []caller{team.caller, thief.caller} {
		for _, s := range must(tenant.secrets().ListSecrets(t.Context(), &spindlev1.ListSecretsRequest{}))(t).GetSecrets() {
			readable = append(readable, fmt.Sprint(s.GetName(), " ", !s.GetUnreadable()))
		}
	}
	equal(t, "readable", readable, []string{"OTHER false", "REDIRECTED false", "UNTOUCHED true", "MOVED false", "OWN true"})
}

func TestLimitsOnSecrets(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	c := newCluster(t, obey)
	team, use := c.team(nil), forHosts(nil, "a.test")
	full, empty := team.newThread(), team.newThread()
	fill := func(thread string, n int) {
		c.sql(`WITH added AS (INSERT INTO metadata.secrets (tenant_id, thread_id, name, use, key_id, sealed)
			SELECT $1, $2, 'S' || n, '', '', '' FROM generate_series(1, $3) n RETURNING 1) SELECT count(*) FROM added`, team.id, thread, n)
	}
	fill("00000000-0000-0000-0000-000000000000", 255)
	team.putSecret("LAST", apiToken, use)
	wantCode(t, team.tryPutSecret("MORE", apiToken, use), codes.ResourceExhausted, "256")
	team.putSecret("LAST", gitToken, use)
	fill(full.id, 31)
	check(t, full.tryPutOwnSecret("LAST", apiToken, use))
	wantCode(t, full.tryPutOwnSecret("MORE", apiToken, use), codes.ResourceExhausted, "32")
	fill("00000000-0000-0000-0000-000000000001", 100_000-32)
	wantCode(t, empty.tryPutOwnSecret("MORE", apiToken, use), codes.ResourceExhausted, "100000")
	wantCode(t, team.tryPutSecret("LAST", apiToken, forHosts(nil, strings.Fields(strings.Repeat("a.test ", 33))...)), codes.InvalidArgument, "32")
}
