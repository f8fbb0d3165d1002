package settingsfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func readPolicy(dir, text string) (*spindlev1.Policy, error) {
	doc, err := tomlfile.Parse("f", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	reader := settingsfile.Reader{Dir: dir}
	policy := reader.Policy(doc.Table)
	reader.Refuse(doc.Table)
	return policy, doc.Err()
}

const codexFile = `model_reasoning_effort = "high"
model_instructions_file = "base.md"
approval_policy = { granular = { sandbox_approval = true } }
sandbox_mode = "workspace-write"
project_doc_max_bytes = 0
[sandbox_workspace_write]
network_access = false
writable_roots = ["/cache"]
[[skills.config]]
name = "noisy"
enabled = false
[profiles.careful]
approval_policy = "untrusted"
mode = "plan"
responses_api_metadata = { team = "blue" }
[requirements]
allowed_sandbox_modes = ["read-only", "workspace-write"]
allow_network = false
`

const codexPolicy = `settings {
  reasoning_effort: "high" base_instructions: "Sé breve." project_doc_max_bytes: 0 skills {disabled: "noisy"} clear: "permissions.allowed_hosts"
  approvals {policy: APPROVAL_POLICY_GRANULAR sandbox_approval: true} permissions {sandbox_mode: SANDBOX_MODE_WORKSPACE_WRITE writable_paths: "/cache"}
}
profiles {key: "careful" value {approvals {policy: APPROVAL_POLICY_UNTRUSTED} mode: MODE_PLAN responses_api_metadata {key: "team" value: "blue"}}}
requirements {allowed_sandbox_modes: [SANDBOX_MODE_READ_ONLY, SANDBOX_MODE_WORKSPACE_WRITE] allow_network: false}`

func TestCodexsKeysAreReadHoweverTheyWereSavedAndWrittenBack(t *testing.T) {
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	dir, want := t.TempDir(), &spindlev1.Policy{}
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "base.md"), []byte(utf16("Sé breve.")), 0o600), prototext.Unmarshal([]byte(codexPolicy), want)); err != nil {
		t.Fatal(err)
	}
	written, err := settingsfile.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	windows := strings.ReplaceAll(codexFile, "\n", "\r\n")
	for _, text := range []string{codexFile, "\ufeff" + windows, utf16(windows), string(written)} {
		if got, err := readPolicy(dir, text); err != nil || !proto.Equal(got, want) {
			t.Errorf("%q gives %v (%v)", text, got, err)
		}
	}
}

func TestAMistakeNamesItsLineAndKey(t *testing.T) {
	for text, want := range map[string]string{
		`sandbox_mode = "open"`:                        `f:1: sandbox_mode cannot be "open": use one of read-only, workspace-write, danger-full-access`,
		"[profiles.a]\ntimezone = 'Mars'":              "f:2: profiles.a.timezone cannot be",
		"[profiles.a]\nprofile = 'b'":                  "f:2: profiles.a.profile cannot be set",
		"[profiles.'a b']":                             `f:1: profiles."a b" is not valid`,
		"model = 'm'\nproject_doc_max_bytes = 2000000": "f:2: project_doc_max_bytes is not valid",
		`allowed_hosts = ["https://a.test"]`:           "f:1: allowed_hosts is not valid",
		"[requirements]\nallowed_model = ['m']":        "f:2: requirements.allowed_model is not a key",
		`model_instructions_file = "."`:                "is not a regular file",
		"[[skills.config]]\nenabled = false":           "f:1: skills.config[1].name or path must be set",
		"approval_policy = {}":                         "f:1: approval_policy must be a name",
	} {
		if _, err := readPolicy(t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestCodexsPermissionProfilesAndRulesAreReadAndWrittenBack(t *testing.T) {
	const file = `[permissions.p]
workspace_roots = { "/srv/lib" = true, "/srv/off" = false }
filesystem = { "/data" = "read", ":workspace_roots" = { "." = "write", "**/.env" = "deny" } }
network.domains = { "a.test" = "allow", "b.test" = "deny" }
[requirements.rules]
prefix_rules = [{ pattern = [{ token = "git" }, { any_of = ["push", "pull"] }], decision = "prompt" }]`
	want := &spindlev1.Policy{}
	err := prototext.Unmarshal([]byte(`settings {rules {pattern {any_of: "git"} pattern {any_of: ["push", "pull"]} decision: RULE_DECISION_PROMPT}
		permission_profiles {key: "p" value {network_enabled: false permissions {sandbox_mode: SANDBOX_MODE_WORKSPACE_WRITE allowed_hosts: "a.test" denied_hosts: "b.test"
			writable_paths: "/srv/lib" readable_paths: "/data" read_only_paths: "/data" denied_paths: ["**/.env", "/srv/lib/**/.env"]}}}} requirements {}`), want)
	written, writeErr := settingsfile.Marshal(want)
	for _, text := range []string{file, string(written)} {
		if got, readErr := readPolicy("", text); errors.Join(err, writeErr, readErr) != nil || !proto.Equal(got, want) {
			t.Errorf("%q gives %v (%v)", text, got, errors.Join(err, writeErr, readErr))
		}
	}
}
