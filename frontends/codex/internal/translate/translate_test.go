package translate

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func parse[M proto.Message](t *testing.T, into M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), into); err != nil {
		t.Fatal(err)
	}
	return into
}

func TestOnlyWhatDiffersIsChanged(t *testing.T) {
	catalog := NewCatalog(parse(t, &spindlev1.ListModelsResponse{}, `
		models {name: "large" reasoning_efforts: ["low", "medium", "max"] default_reasoning_effort: "medium"}
		models {name: "small" reasoning_efforts: ["low"] default_reasoning_effort: "low"}
		models {name: "plain"}
		defaults {model: "large" model_provider: "ours"}`))
	const own = `reasoning_effort: "max" approvals {policy: APPROVAL_POLICY_ON_REQUEST} permissions {allowed_hosts: "a.test" readable_paths: "/data"}`
	const whole = ` clear: ["permissions.allowed_hosts", "permissions.writable_paths"]`
	const kept = `allowed_hosts: "a.test" readable_paths: "/data"`
	for _, c := range []struct{ settings, asked, want string }{
		{"", `{"model":"large","modelProvider":"ours","effort":"medium","sandbox":"workspace-write","cwd":"/src/"}`, ""},
		{"", `{"model":"plain","effort":"none"}`, `model: "plain"`},
		{own, `{"approvalPolicy":"on-request","sandboxPolicy":{"type":"workspaceWrite","networkAccess":false,"writableRoots":["/src"]}}`, ""},
		{own, `{"model":"small"}`, `model: "small" reasoning_effort: "low"`},
		{own, `{"model":"small","collaborationMode":{"mode":"default","settings":{"model":"large","reasoning_effort":"low"}}}`, `reasoning_effort: "low"`},
		{own, `{"permissions":":read-only"}`, `permissions {sandbox_mode: SANDBOX_MODE_READ_ONLY ` + kept + `}` + whole},
		{own, `{"config":{"sandbox_workspace_write":{"network_access":true}}}`, `permissions {sandbox_mode: SANDBOX_MODE_WORKSPACE_WRITE ` + kept + ` allowed_hosts: "*"}` + whole},
		{`permissions {allowed_hosts: "*" writable_paths: "/cache"}`, `{"sandbox":"read-only"}`, `permissions {sandbox_mode: SANDBOX_MODE_READ_ONLY}` + whole},
		{`developer_instructions: "d"`, `{"baseInstructions":"b","developerInstructions":"d","cwd":"/src/sub"}`, `base_instructions: "b" cwd: "/src/sub"`},
		{`cwd: "sub" mode: MODE_PLAN`, `{"cwd":"/src","collaborationMode":{"mode":"default"}}`, `cwd: "/src" mode: MODE_DEFAULT`},
		{`timezone: "UTC"`, `{"config":{"timezone":"UTC","model_context_window":9000,"skills":{"config":[{"name":"x","enabled":false}]}}}`, `model_context_window: 9000 skills {disabled: "x"}`},
		{own, `{"approvalPolicy":"untrusted"}`, `approvals {policy: APPROVAL_POLICY_UNTRUSTED}`},
	} {
		var asked wire.Overrides
		if err := json.Unmarshal([]byte(c.asked), &asked); err != nil {
			t.Fatal(err)
		}
		change, err := catalog.Change(parse(t, &spindlev1.Thread{}, `environments {root: "/src" cwd: "/src"} settings {`+c.settings+`}`), &asked)
		if err != nil || c.want == "" && change.Settings != nil || c.want != "" && !proto.Equal(change.Settings, parse(t, &spindlev1.Settings{}, c.want)) {
			t.Errorf("%s gives %v and %v, want %s", c.asked, change.Settings, err, c.want)
		}
	}
}

func TestAnAnswerGivesNoMoreThanWasAsked(t *testing.T) {
	question := parse(t, &spindlev1.Question{}, `permissions {} grant {allowed_hosts: "a.test" writable_paths: ["/a", "/b"]}`)
	for result, want := range map[string]string{
		``:                   `decision: DECISION_DECLINE`,
		`{"permissions":{}}`: `decision: DECISION_DECLINE`,
		`{"permissions":{"fileSystem":{"read":["/a"],"write":["/c"]}}}`:                                      `decision: DECISION_DECLINE`,
		`{"permissions":{"network":{"enabled":true}},"scope":"session"}`:                                     `decision: DECISION_ACCEPT_FOR_THREAD grant {allowed_hosts: "a.test"}`,
		`{"permissions":{"fileSystem":{"entries":[{"access":"write","path":{"type":"path","path":"/b"}}]}}}`: `decision: DECISION_ACCEPT grant {writable_paths: "/b"}`,
	} {
		if got := Answer(question, json.RawMessage(result)); !proto.Equal(got, parse(t, &spindlev1.Answer{}, want)) {
			t.Errorf("%s gives %v, want %s", result, got, want)
		}
	}
}

func TestHunksGetNumbers(t *testing.T) {
	for hunks, want := range map[string]string{
		"":                      "",
		"@@ -7 +7 @@\n-a\n+b\n": "@@ -7 +7 @@\n-a\n+b\n",
		"-a\n+b":                "@@ -1,1 +1,1 @@\n-a\n+b\n",
		"@@ func f\n a\n+b\n@@\n-c\n d\n*** End of File\n": "@@ -1,1 +1,2 @@\n a\n+b\n@@ -2,2 +3,1 @@\n-c\n d\n",
	} {
		if got := numbered(hunks); got != want {
			t.Errorf("%q gives %q, want %q", hunks, got, want)
		}
	}
}

func TestAnInspectionKeepsWordsAndStreamsApart(t *testing.T) {
	word := rapid.StringOf(rapid.RuneFrom([]rune("a '\"\\\n$`();*-=é")))
	rapid.Check(t, func(t *rapid.T) {
		argument, value := word.Draw(t, "argument"), word.Draw(t, "value")
		inspection, err := NewInspection([]string{"sh", "-c", `printf %s "$1"; printf %s "$V" >&2`, "sh", argument}, map[string]*string{"V": &value})
		if err != nil {
			t.Fatal(err)
		}
		output, err := exec.Command("sh", "-c", inspection.Script).CombinedOutput()
		if stdout, stderr := inspection.Split(output); err != nil || stdout != argument || stderr != value {
			t.Fatalf("got %q, %q and %v", stdout, stderr, err)
		}
	})
	if _, err := NewInspection([]string{"true"}, map[string]*string{"A;B": nil}); err == nil || !strings.Contains(err.Error(), "A;B") {
		t.Errorf("a bad name gives %v", err)
	}
}
