package binary_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

// scriptThenReport runs a script, and answers with its result.
func scriptThenReport(source string, requests *scripted.Recorder) *scripted.Server {
	return &scripted.Server{Recorder: requests, Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{scripted.CustomCall("exec", source)}
		}
		return scripted.Reply{scripted.Text(r.LastOutput())}
	}}
}

func TestTheDocumentedExtensionWorks(t *testing.T) {
	t.Parallel()
	const feature = "services/orchestrator/internal/features/freeze"
	user := rig.NewUser(t)
	root, _ := filepath.Abs("../..")
	list := filepath.Join(root, "services/orchestrator/orchestrator.go")
	wiring, err := os.ReadFile(list)
	if err != nil {
		t.Fatal(err)
	}
	wired := strings.NewReplacer("import (", "import (\n\"github.com/spindle/spindle/"+feature+"\"", "plan.Register,", "plan.Register, freeze.Register,")
	overlay, _ := json.Marshal(map[string]any{"Replace": map[string]string{
		list: user.Write("orchestrator.go", wired.Replace(string(wiring))), filepath.Join(root, feature, "freeze.go"): user.Write("freeze.go", examples(t, "extending.md", "go")[0].Text),
	}})
	build := exec.Command("go", "build", "-ldflags=-s -w", "-overlay", user.Write("overlay.json", string(overlay)), "-o", user.Path("extended"), root+"/cmd/spindle")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	var requests scripted.Recorder
	user.UseModel(scriptThenReport(`text((await tools.freeze_status()).reason); await tools.apply_patch("*** Begin Patch\n*** Add File: a\n+a\n*** End Patch")`, &requests))
	user.Write("work/FREEZE", "release day")
	expect(t, rig.Start(t, user.Command(user.Path("extended"), "run", "go")).Wait(), 0, "release day", "the code is frozen")
	if body := string(requests.Requests()[0].Body); !strings.Contains(body, "during a code freeze") || !strings.Contains(body, "tools.freeze_status(") {
		t.Errorf("the model was sent %s", body)
	}
}

func TestTheDocumentedScriptRunsUnderTheDocumentedHook(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(scriptThenReport(examples(t, "code-mode.md", "js")[0].Text+`await tools.exec_command({cmd: "git push"})`, nil))
	user.Write("work/good.sh", "true")
	user.Write("work/bad.sh", "if")
	user.Write("work/.codex/hooks.json", `{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo '{\"systemMessage\": \"all tidy\"}'"}]}]}}`)
	user.Commit()
	user.Write("conf/hooks.json", `{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "true", "statusMessage": "Warming up"}]}]}}`)
	dev := user.Dev("--allow-dir", user.Cwd, "--config", user.Write("conf/config.toml", examples(t, "hooks.md", "toml")[0].Text))
	user.Env["SPINDLE_TOKEN"] = dev.Key
	result := user.Run("run", "--bind", "--server", dev.Address, "--trust-project", "go")
	expect(t, result, 0, "nobody has trusted it", "SessionStart hook: Warming up", "$ bash -n bad.sh", "✗ exit 2", "CI does the pushing.", "• Script", `{"broken":["bad.sh"],"fine":["good.sh"]}`)

	thread := regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}`).FindString(result.Stdout + result.Stderr)
	expect(t, user.Run("hook", "list", "--server", dev.Address, thread), 0, "PreToolUse", "operator", "managed", "project", "untrusted")
	expect(t, user.Run("config", "put", "--server", dev.Address, user.Write("trust.toml", user.Run("hook", "hash", "--server", dev.Address, thread).Stdout)), 0)
	expect(t, user.Run("run", "--bind", "--server", dev.Address, "--trust-project", "go"), 0, "Stop hook: all tidy")
}
