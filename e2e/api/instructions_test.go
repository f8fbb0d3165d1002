package api_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func writeFile(t testing.TB, dir, name, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
}

// warned returns all that the thread has been warned of.
func (c chat) warned() (messages []string) {
	for _, event := range c.follow(0, nil) {
		if warning := event.GetWarning(); warning != nil {
			messages = append(messages, warning.GetMessage())
		}
	}
	return messages
}

// enclosed returns the texts between a marker's tags in the latest request.
func (c *cluster) enclosed(marker string) (texts []string) {
	for _, item := range c.lastRequest().Input() {
		for _, rest := range strings.Split(item.Text, "<"+marker+">\n")[1:] {
			text, _, _ := strings.Cut(rest, "\n</"+marker+">")
			texts = append(texts, text)
		}
	}
	return texts
}

func (c *cluster) lastEnclosed(marker string) string {
	texts := append([]string{""}, c.enclosed(marker)...)
	return texts[len(texts)-1]
}

// askWith runs a turn with settings of its own.
func (c chat) askWith(settings *spindlev1.Settings, text string) {
	c.tb.Helper()
	c.await(c.submit(&spindlev1.Input{Text: text, Settings: settings}, 0).GetTurnId(), completed)
}

func (c chat) change(settings *spindlev1.Settings) {
	c.tb.Helper()
	must(c.threads.UpdateThread(c.tb.Context(), &spindlev1.UpdateThreadRequest{ThreadId: c.id, Settings: settings}))(c.tb)
}

func TestInstructionsFollowTheWorkingFolder(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	dir := c.folder("AGENTS.md", "root rule", "a/AGENTS.md", "shadowed rule", "a/AGENTS.override.md", "override rule",
		"a/b/CLAUDE.md", "fallback rule", "a/b/AGENTS.override.md/f", "", "c/agents.md", "misspelt rule")
	thread := c.threadIn(dir)
	thread.change(&spindlev1.Settings{UserInstructions: "user rule", ProjectDocFallbackFilenames: []string{"CLAUDE.md"}})
	thread.ask("go")
	thread.change(&spindlev1.Settings{Cwd: "a/b"})
	thread.ask("go")
	thread.ask("go")
	equal(t, "copies", len(c.enclosed("INSTRUCTIONS")), 2)
	_, sections, _ := strings.Cut(strings.ReplaceAll(c.lastEnclosed("INSTRUCTIONS"), dir, ""), "\n\n")
	equal(t, "the chain", strings.Split(sections, "\n\n"), []string{
		"From the user:", "user rule", "From /AGENTS.md:", "root rule", "From /a/AGENTS.override.md:", "override rule", "From /a/b/CLAUDE.md:", "fallback rule",
	})
	thread.askWith(&spindlev1.Settings{Cwd: dir + "/c", ProjectDocMaxBytes: new(int32(4))}, "go")
	contains(t, c.lastEnclosed("INSTRUCTIONS"), "user rule", ":\n\nroot\n\n[")
	warnings := thread.warned()
	equal(t, "warnings", len(warnings), 3)
	contains(t, strings.Join(warnings, "\n"), "/a/b/AGENTS.override.md was left out: it is a folder", dir+"/AGENTS.md was cut", "/c/agents.md was left out: its name has the wrong letter case")
	c.checkPrompts()
}

func TestAWorkingFolderHoldsEverywhereAndABadOneEndsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, func(r *scripted.Request) reply {
		if r.UserText() == "patch" && r.Step() == 0 {
			return reply{scripted.Call("exec_command", args{"cmd": "apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: patched\n+x\n*** End Patch\nEOF"})}
		}
		return obey(r)
	})
	thread := c.newThread()
	thread.ask("mkdir sub; touch file; ln -s /tmp out")
	thread.change(&spindlev1.Settings{Cwd: "sub"})
	thread.ask("patch")
	contains(t, thread.ask("realpath patched -e").GetAnswer(), "/workspace/sub/patched\n")
	inspected := must(c.threads.InspectWorkspace(t.Context(), &spindlev1.InspectWorkspaceRequest{ThreadId: thread.id, Command: "pwd"}))(t)
	equal(t, "the folder of an inspection", string(inspected.GetOutput()), "/workspace/sub\n")

	for _, cwd := range []string{"missing", "file", "out"} {
		thread.askWith(&spindlev1.Settings{Cwd: cwd}, "true")
	}
	contains(t, strings.Join(thread.warned(), "\n"), "/workspace/missing cannot be the working folder: no such file",
		"/workspace/file cannot be the working folder: not a directory", "/workspace/out cannot be the working folder: it leads out of the workspace")
	outside := &spindlev1.Input{Text: "true", Settings: &spindlev1.Settings{Cwd: "../workspace2"}}
	wantCode(t, second(c.threads.SubmitInput(t.Context(), &spindlev1.SubmitInputRequest{ThreadId: thread.id, Input: outside})), codes.InvalidArgument, "settings.cwd", "outside the workspace")
	thread.change(&spindlev1.Settings{Cwd: "/etc"})
	contains(t, thread.await(thread.send("true"), failed).GetError().GetMessage(), "/etc is outside the workspace")
	thread.change(&spindlev1.Settings{Cwd: "."})
	contains(t, thread.ask("pwd").GetAnswer(), "/workspace\n")
}

func TestExplainNamesEveryFileAndWhatBecameOfIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, scripted.Echo)
	dir := c.folder("AGENTS.override.md", "rule", "AGENTS.md", "old rule", ".agents/skills/a/SKILL.md", manifest("a"), ".agents/skills/b/SKILL.md", "")
	thread := c.threadIn(dir)
	thread.ask("go")
	var got []string
	for _, source := range must(c.threads.ExplainStep(t.Context(), &spindlev1.ExplainStepRequest{ThreadId: thread.id}))(t).GetConfiguration().GetInstructions() {
		got = append(got, strings.Join([]string{strings.TrimPrefix(source.GetPath(), dir), source.GetUse().String(), source.GetReason()}, " "))
	}
	equal(t, "the sources", got, []string{
		"/.agents/skills/a/SKILL.md INSTRUCTION_USE_USED ", "/.agents/skills/b/SKILL.md INSTRUCTION_USE_SKIPPED it is blank",
		"/AGENTS.override.md INSTRUCTION_USE_USED ", "/AGENTS.md INSTRUCTION_USE_SKIPPED AGENTS.override.md takes its place",
	})
}
