package settingsfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestRolesAreReadFromTablesAndFilesAndWrittenBack(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"review.toml": "\ufeffdescription = 'Its own.'\r\ndeveloper_instructions = '''\r\nOne.\r\nTwo.'''\r\nmodel_reasoning_effort = 'high'\r\n[features]\r\ngoals = false",
		"other.toml":  "name = 'tester'\nsandbox_mode = 'read-only'\n[[skills.config]]\nname = 'noisy'\nenabled = false",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	doc, err := tomlfile.Parse("f", strings.NewReader(`features.multi_agent_v2 = { enabled = true, max_concurrent_threads_per_session = 5 }
agents = { max_depth = 2, reviewer = { description = "Reviews.", config_file = "review.toml" } }`))
	if err != nil {
		t.Fatal(err)
	}
	reader, want := settingsfile.Reader{Dir: dir}, &spindlev1.Policy{}
	got := reader.Policy(doc.Table)
	if err := reader.AddRoleFiles(got.GetSettings(), dir); err != nil || doc.Err() != nil || len(reader.Ignored(doc.Table)) > 0 {
		t.Fatal(err, doc.Err(), reader.Ignored(doc.Table))
	}
	err = prototext.Unmarshal([]byte(`settings {features {multi_agent_v2: true} agents {max_concurrent_threads_per_session: 4 max_depth: 2
		roles {key: "reviewer" value {description: "Reviews." developer_instructions: "One.\nTwo." reasoning_effort: "high" features {goals: false}}}
		roles {key: "tester" value {sandbox_mode: SANDBOX_MODE_READ_ONLY skills {disabled: "noisy"}}}}}`), want)
	if err != nil || !proto.Equal(got, want) {
		t.Fatalf("got %v, want %v (%v)", got, want, err)
	}
	written, _ := settingsfile.Marshal(got)
	if again, err := readPolicy("", string(written)); err != nil || !proto.Equal(again, want) {
		t.Errorf("%s reads as %v (%v)", written, again, err)
	}
	for text, complaint := range map[string]string{
		"agents.max_depth = 17": "max_depth", "agents.a.config_file = 'gone.toml'": "gone.toml", "[agents.'/']": "is not valid", "agents.a.colour = 1": "colour",
	} {
		if _, err := readPolicy(dir, text); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
