package settingsfile_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/hook"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestHooksSurviveBeingWritten(t *testing.T) {
	hooks := rapid.Custom(func(t *rapid.T) *spindlev1.Hook {
		h := &spindlev1.Hook{
			Event: spindlev1.HookEvent(rapid.Int32Range(1, int32(hook.Interrupt)).Draw(t, "event")), Matcher: rapid.SampledFrom([]string{"", "A|B", `^\w+"`}).Draw(t, "matcher"),
			TimeoutSeconds: rapid.Int32Range(0, 9).Draw(t, "timeout"), StatusMessage: rapid.StringN(0, 9, -1).Draw(t, "status"),
			AdditionalContextLimit: rapid.Ptr(rapid.Int32Range(0, 3), true).Draw(t, "limit"),
			Handler:                &spindlev1.Hook_McpTool{McpTool: &spindlev1.McpHook{Server: "s", Tool: "t", Input: `{"a":[1,"${b}"]}`}},
		}
		if rapid.Bool().Draw(t, "is a command") {
			h.Async, h.Handler = rapid.Bool().Draw(t, "async"), &spindlev1.Hook_Command{Command: rapid.StringMatching(`x[^\x00]{0,9}`).Draw(t, "command")}
		}
		return h
	})
	rapid.Check(t, func(t *rapid.T) {
		want := &spindlev1.Settings{Hooks: rapid.SliceOfN(hooks, 0, 5).Draw(t, "hooks"), HookStates: map[string]*spindlev1.HookState{"/a.b:stop:0:0": {TrustedHash: "h", Enabled: new(true)}}}
		slices.SortStableFunc(want.GetHooks(), func(a, b *spindlev1.Hook) int { return int(a.GetEvent() - b.GetEvent()) })
		file, _ := settingsfile.Marshal(&spindlev1.Policy{Settings: want})
		doc, err := tomlfile.Parse("config.toml", bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		reader := settingsfile.Reader{Dir: "/"}
		if got := reader.Settings(doc.Table); !proto.Equal(got, want) || doc.Err() != nil || len(reader.Ignored(doc.Table)) > 0 {
			t.Fatalf("read %v (%v) from\n%s", got, doc.Err(), file)
		}
	})
}

func TestAHooksFile(t *testing.T) {
	captest.Cap(t)
	const file = `{"hooks": {
		"Notification": [],
		"Stop": [{"hooks": [{"type": "command", "command": "é", "timeout": 3.0}, {"type": "command", "command": "off"}]}],
		"PreToolUse": [{"matcher": "(", "hooks": [{"type": "command", "command": "x"}]}]}}`
	crlf := strings.ReplaceAll(file, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	path := filepath.Join(t.TempDir(), settingsfile.HooksFileName)
	add := func(content string) (*spindlev1.Settings, string) {
		settings := &spindlev1.Settings{HookStates: map[string]*spindlev1.HookState{path + ":stop:0:1": {Enabled: new(false)}}}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		warnings, err := settingsfile.AddHooksFile(settings, path)
		return settings, fmt.Sprint(warnings, err)
	}
	want := &spindlev1.Hook{Event: hook.Stop, TimeoutSeconds: 3, Handler: &spindlev1.Hook_Command{Command: "é"}}
	for _, content := range []string{file, "\uFEFF" + crlf, wide} {
		got, said := add(content)
		if len(got.GetHooks()) != 1 || !proto.Equal(got.GetHooks()[0], want) || !strings.Contains(said, "hooks.Notification is ignored") || !strings.Contains(said, "matcher cannot be used") {
			t.Errorf("got %v, and %s", got, said)
		}
	}
	for content, want := range map[string]string{
		"{\n\n oops": "hooks.json:3: not valid JSON", "[]": "must hold a JSON object", `{"Stop": []}`: "Stop is not a key",
		`{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "x", "timeout": "5"}]}]}}`:                  "timeout must be a whole number",
		`{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "` + strings.Repeat("x", 16385) + `"}]}]}}`: "16384",
	} {
		if got, said := add(content); len(got.GetHooks()) > 0 || !strings.Contains(said, want) {
			t.Errorf("%.40q gives %v, and %s", content, got, said)
		}
	}
}
