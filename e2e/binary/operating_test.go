package binary_test

import (
	"encoding/csv"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/manual"
	"github.com/spindle/spindle/internal/scripted"
)

// collectTraces has a user's services export to it. What it returns has all that has arrived, in protobuf.
func collectTraces(t *testing.T, user *rig.User) func() string {
	var mu sync.Mutex
	var arrived strings.Builder
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = io.Copy(&arrived, r.Body)
	}))
	t.Cleanup(collector.Close)
	user.Env["OTEL_EXPORTER_OTLP_ENDPOINT"], user.Env["OTEL_BSP_SCHEDULE_DELAY"] = collector.URL, "50"
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return arrived.String()
	}
}

func readRepository(t *testing.T, name string) string {
	content, err := os.ReadFile("../../" + name)
	must(t, err)
	return string(content)
}

func TestAnOperatorWatchesACluster(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: obey})
	traces := collectTraces(t, user)
	user.Env["SPINDLE_LOG"], user.Env["SPINDLE_LOG_FORMAT"] = "info", "xml"
	expectOneLine(t, user.Run("dev", "--listen", "127.0.0.1:0", "--data-dir", user.Path("data")), 2, "use text or json")
	user.Env["SPINDLE_LOG_FORMAT"] = "json"
	dev := user.Dev()
	user.Env["SPINDLE_SERVER"] = dev.Address
	api := newWeb(t, dev.Address, dev.Key)
	expect(t, user.Run("stats"), 0, "0 turns from")
	thread := api.create(`{"labels": {"team": "=cmd|' /C calc'!A0"}}`)
	turnID := thread.submit(saying("echo confidential"))
	thread.await(turnID)
	eventually(t, "the fact", func() bool { code, _ := api.try("GET", "/v1/facts/"+turnID, ""); return code == http.StatusOK })

	expect(t, user.Run("stats", "--since", "1h"), 0, "1 turn from", "2 model requests", "give the models prices", "first token", "###", "A turn's time")
	expect(t, user.Run("stats", "--everyone", "--by", "tenant,tool", "--per", "month"), 0, "CALLS", "default  exec_command")
	records, err := csv.NewReader(strings.NewReader(user.Run("stats", "--by", "label:team", "--csv").Stdout)).ReadAll()
	if must(t, err); len(records) != 2 || records[1][0] != "'=cmd|' /C calc'!A0" || records[1][1] != "1" {
		t.Errorf("the CSV is %q", records)
	}
	if got := user.Run("stats", "--month", "2001-01", "--json"); gjson.Get(got.Stdout, "total.turns").Str != "0" {
		t.Errorf("a month long past has %v", got)
	}
	expectOneLine(t, user.Run("stats", "--by", "colour"), 2, "label:NAME")
	expectOneLine(t, user.Run("stats", "--month", "June"), 2, "such as 2026-01")
	expect(t, user.Run("stuck", "--for", "0s"), 0, "CAUSE")
	expect(t, user.Run("tenant", "pause", "default", "--reason", "a drill"), 0, "paused since")
	refused := user.Run("run", "--server", dev.Address, "task")
	refused.Stderr = regexp.MustCompile(`^uploading .*\n`).ReplaceAllString(refused.Stderr, "")
	expectOneLine(t, refused, 3, "a drill")
	expect(t, user.Run("tenant", "resume", "default"), 0)

	_, scrape := api.try("GET", "/metrics", "")
	checkMonitoring(t, user, scrape)

	eventually(t, "the turn's span", func() bool { return strings.Contains(traces(), "invoke_agent") })
	dev.Signal(syscall.SIGTERM)
	log := dev.Wait().Stderr
	if contains(t, traces(), "execute_tool exec_command", "gen_ai.usage.input_tokens"); strings.Contains(traces()+log, "confidential") {
		t.Error("the traces or the log have what the user said")
	}
	ended := gjson.Parse(regexp.MustCompile(`.*a turn ended.*`).FindString(log))
	if ended.Get("thread").Str != thread.id || ended.Get("turn").Str != turnID || len(ended.Get("trace_id").Str) != 32 || ended.Get("tenant").Str == "" {
		t.Errorf("the turn's end is logged as %s", ended)
	}
}

// followManual runs the block of docs/operating.md that has a program.
func (s *site) followManual(program string) {
	s.t.Helper()
	blocks := examples(s.t, "operating.md", "sh")
	block := blocks[slices.IndexFunc(blocks, func(b manual.Block) bool { return strings.Contains(b.Text, program) })]
	expect(s.t, rig.Start(s.t, s.Command("sh", "-euc", block.Text)).Wait(), 0)
}

func TestABackupOfARunningClusterIsRestoredOnAnother(t *testing.T) {
	t.Parallel()
	backup := t.TempDir() + "/backup"
	prepare := func() (s *site, postgresURL string) {
		s = newSite(t)
		must(t, os.Remove(s.Env["SPINDLE_OBJECT_STORE"]))
		s.Env["BACKUP"], s.Env["SPINDLE_POSTGRES_URL"], s.Env["SPINDLE_KEYS_DIR"], s.Env["SPINDLE_SERVICE_TOKEN"] = backup, postgresFor(t, s.User), s.Path("keys"), ""
		s.Env["SPINDLE_SERVICE_TOKEN_FILE"], s.Env["SPINDLE_ENCRYPTION_KEY_FILE"] = s.Path("keys/service-token/value"), s.Path("keys/encryption-key/value")
		s.Env["SPINDLE_SERVER"] = s.hosts[0] + servicePort
		return s, s.Env["SPINDLE_POSTGRES_URL"]
	}
	start := func(s *site, postgresURL string) web {
		s.Env["SPINDLE_TOKEN"] = strings.TrimSpace(s.Read("keys/operator-key/value"))
		s.executor("executor")
		_, api := s.start(postgresURL)
		return api
	}

	old, postgresURL := prepare()
	old.Env["SPINDLE_TOKEN"] = ""
	expect(t, old.Run("bootstrap"), 0, "made ")
	api := start(old, postgresURL)
	api.call("POST", "/v1/tenants", `{"name": "search"}`)
	api.key = api.call("POST", "/v1/keys", `{"tenant": "search", "name": "ci", "role": "ACCESS_ROLE_ADMIN"}`).Get("value").Str
	api.call("PUT", "/v1/secrets/GIT", `{"value": "long-enough-value", "use": {"hosts": {"hosts": ["example.com"]}}}`)
	thread := api.create("{}")
	thread.prints("echo before | tee notes", "before")
	thread.saved()
	eventually(t, "the fact", func() bool { return api.call("GET", "/v1/stats", "").Get("total.turns").Int() == 1 })
	old.followManual("pg_dump")
	thread.prints("echo after | tee notes", "after")

	fresh, postgresURL := prepare()
	traces := collectTraces(t, fresh.User)
	fresh.Env["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
	fresh.followManual("pg_restore")
	thread.address = start(fresh, postgresURL).address
	if turns, facts := thread.call("GET", thread.path()+"/turns", "").Get("turns.#").Int(), thread.call("GET", "/v1/stats", "").Get("total.turns").Int(); turns != 1 || facts != 1 {
		t.Errorf("%d turns and %d facts are back, want one of each", turns, facts)
	}
	thread.prints("cat notes", "before")
	expect(t, fresh.Run("secret", "reencrypt"), 0, "1        encrypts")
	eventually(t, "the turn's span, with its content", func() bool {
		return strings.Contains(traces(), `{"role":"user","parts":[{"type":"text","content":"cat notes"}]}`)
	})

	// The old cluster's nodes are not listed. The new ones are drained.
	fresh.orchestrator(1)
	listed := fresh.Run("node", "list", "--json").Stdout
	if gjson.Get(listed, "members.#").Int() != 2 || gjson.Get(listed, "orchestrators.#").Int() != 2 {
		t.Fatalf("the nodes are %s", listed)
	}
	executor := gjson.Get(listed, "members.1.address").Str
	expect(t, fresh.Run("node", "drain", executor, "--wait", "1m"), 0, "The executor at "+executor+" has no work left")
	expect(t, fresh.Run("node", "list"), 0, "orchestrator", "serving", "sampler", "executor", "draining  0/")
	expect(t, fresh.Run("node", "resume", executor), 0)
	expectOneLine(t, fresh.Run("node", "drain", "nowhere"), 2, "see spindle node list")
	fresh.Env["SPINDLE_SERVER"] += "," + fresh.hosts[1] + servicePort
	expect(t, fresh.Run("node", "drain", fresh.hosts[0]+clusterPort, "--wait", "1m"), 0, "has no work left")
}
