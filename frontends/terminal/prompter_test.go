package terminal_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/frontends/terminal"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// enter is a person who only ever presses Enter.
type enter struct{}

func (enter) ReadLine(_ context.Context, ready func() error) (string, error) { return "\n", ready() }

func put(t rapid.TB, question *spindlev1.Question, width int) string {
	var out strings.Builder
	prompter := terminal.NewPrompter(enter{}, &out, func() terminal.Look { return terminal.Look{Width: width} })
	if answer := prompter.Ask(context.Background(), question, nil); answer.GetDecision() != spindlev1.Decision_DECISION_DECLINE {
		t.Fatalf("Enter alone gave %v", answer)
	}
	return out.String()
}

func questionsWith(text string) []*spindlev1.Question {
	grant := &spindlev1.Permissions{WritablePaths: []string{text}, ReadablePaths: []string{text}, AllowedHosts: []string{text}}
	command := &spindlev1.CommandApproval{Command: text, Cwd: text, Stdin: text, BlockedHosts: []string{text}}
	patch := &spindlev1.PatchApproval{Changes: []*spindlev1.FileChange{{Path: text, MovePath: text, Diff: text}}}
	prompt := &spindlev1.UserPrompt{Header: text, Question: text, Options: []*spindlev1.UserOption{{Label: text, Description: text}}}
	return []*spindlev1.Question{
		{Reason: text, Grant: grant, Kind: &spindlev1.Question_Command{Command: command}},
		{Kind: &spindlev1.Question_Patch{Patch: patch}},
		{Kind: &spindlev1.Question_McpTool{McpTool: &spindlev1.McpToolApproval{Server: text, Tool: text, Arguments: text}}},
		{Kind: &spindlev1.Question_McpElicitation{McpElicitation: &spindlev1.McpElicitation{Server: text, Message: text, Url: text}}},
		{Kind: &spindlev1.Question_UserInput{UserInput: &spindlev1.UserInputRequest{Prompts: []*spindlev1.UserPrompt{prompt}}}},
	}
}

func TestAModelsTextStaysBehindTheBar(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\x1b[2J", "\r", "\n", "\t", "\b", "\u202e", "\u200b", "\u2028", "\u009b", "界", "   ", "FAKE? [y/a/N/s] "})
	field := regexp.MustCompile(`^  [a-z0-9 ]{8}[│┆] `)
	rapid.Check(t, func(t *rapid.T) {
		text, width := "FAKE"+strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), ""), rapid.IntRange(20, 120).Draw(t, "width")
		for i, question := range questionsWith(text) {
			own := put(t, questionsWith("x")[i], width)
			for line := range strings.SplitSeq(put(t, question, width), "\n") {
				fits := field.MatchString(line) && utf8.RuneCountInString(line)+strings.Count(line, "界") <= width
				if !fits && !strings.Contains(own, line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
					t.Fatalf("this line escapes: %q", line)
				}
			}
		}
	})
}

func TestACommandIsShownWhole(t *testing.T) {
	command := strings.Repeat(strings.Repeat("word ", 200)+"end\n", 100) + "last"
	shown := put(t, &spindlev1.Question{Kind: &spindlev1.Question_Command{Command: &spindlev1.CommandApproval{Command: command}}}, 40)
	if joined := strings.NewReplacer("\n          ┆ ", "", "\n          │ ", "\n").Replace(shown); !strings.Contains(joined, command) {
		t.Errorf("the command cannot be read back from:\n%s", shown)
	}
}
