package task

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxSubjectBytes is enough to tell which command was declined.
const maxSubjectBytes = 60

// NewAsker returns the person at the terminal, if there is one who could answer.
func NewAsker(stdinIsTaken bool) (asker terminal.Asker, isPerson bool) {
	if stdinIsTaken || !output.IsTerminal(os.Stdin) || !output.IsTerminal(os.Stderr) {
		return decliner{}, false
	}
	return terminal.NewPrompter(terminal.Keyboard{}, os.Stderr, func() terminal.Look { return terminal.LookOf(os.Stderr) }), true
}

// A decliner says no to everything, and tells how to allow it next time.
type decliner struct{}

func (decliner) Ask(_ context.Context, question *spindlev1.Question, settings *spindlev1.Settings) *spindlev1.Answer {
	advice := "to answer it, run at a terminal"
	if call := question.GetMcpTool(); call != nil {
		advice = fmt.Sprintf(`to allow it, set approval_mode = "approve" under [mcp_servers.%s.tools.%q]`, call.GetServer(), call.GetTool())
	} else if question.GetUserInput() == nil && question.GetMcpElicitation() == nil && !question.GetCommand().GetByRule() { // No flag overrides a rule.
		advice = "to allow it, use " + strings.Join(allowingFlags(question, settings), " ")
	}
	output.Remark(terminal.Yellow, "declined:", subject(question)+", since nobody can be asked: "+advice)
	return &spindlev1.Answer{Decision: spindlev1.Decision_DECISION_DECLINE}
}

func (decliner) Moot(why string) { output.Warn(why) }

func subject(question *spindlev1.Question) string {
	switch kind := question.GetKind().(type) {
	case *spindlev1.Question_Command:
		command := text.Clip(text.OneLine(kind.Command.GetCommand()), maxSubjectBytes)
		switch {
		case kind.Command.GetStdin() != "":
			return "typing into `" + command + "`"
		case kind.Command.GetRerun():
			return "running `" + command + "` again"
		}
		return "running `" + command + "`"
	case *spindlev1.Question_Patch:
		return "a patch"
	case *spindlev1.Question_Permissions:
		return "a request for permissions"
	case *spindlev1.Question_McpTool:
		return "a call of the MCP tool " + kind.McpTool.GetTool()
	case *spindlev1.Question_McpElicitation:
		return "a question of the MCP server " + kind.McpElicitation.GetServer()
	}
	return "a question of the agent's"
}

// allowingFlags returns the flags with which a question would not have come up.
func allowingFlags(question *spindlev1.Question, settings *spindlev1.Settings) (flags []string) {
	grant := question.GetGrant()
	if settings.GetApprovals().GetPolicy() == spindlev1.ApprovalPolicy_APPROVAL_POLICY_UNTRUSTED {
		flags = append(flags, "--ask-for-approval on-request")
	}
	if mode := grant.GetSandboxMode(); mode != spindlev1.SandboxMode_SANDBOX_MODE_UNSPECIFIED {
		flags = append(flags, "--sandbox "+enum.Name(mode))
	}
	add := func(flag string, values []string) {
		for _, value := range values {
			flags = append(flags, flag+" "+output.ShellWord(value))
		}
	}
	add("--allow-host", grant.GetAllowedHosts())
	add("--writable", grant.GetWritablePaths())
	add("--mount", grant.GetReadablePaths())
	if len(flags) == 0 { // It needs consent and no access, as a forced removal does.
		return []string{"--sandbox " + enum.Name(spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS)}
	}
	return flags
}
