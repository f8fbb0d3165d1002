package shell

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/rules"
	"github.com/spindle/spindle/internal/script"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/approval"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

const (
	// maxReruns leaves room for a download that is redirected from host to host.
	maxReruns = 5
	interrupt = "\x03"
)

// denials are what programs print when the sandbox has refused them something.
var denials = []string{"read-only file system", "operation not permitted", "permission denied"}

func everything() *spindlev1.Permissions {
	return &spindlev1.Permissions{SandboxMode: permission.FullAccess}
}

func commandQuestion(reason string, grant *spindlev1.Permissions, command *spindlev1.CommandApproval) *spindlev1.Question {
	return &spindlev1.Question{Reason: reason, Grant: grant, Kind: &spindlev1.Question_Command{Command: command}}
}

// shown returns all that would run. A shell of the model's choosing is a program like any other.
func (args execArgs) shown() string {
	if args.Shell == "" {
		return args.Cmd
	}
	quoted := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	return quoted(args.Shell) + " -c " + quoted(args.Cmd)
}

// judged has the script itself too, since the rules may not know a shell by its name.
func (args execArgs) judged() string {
	if args.Shell == "" {
		return args.Cmd
	}
	return args.shown() + "\n" + args.Cmd
}

// approveCommand returns the sandbox in which a command may run.
func (s shell) approveCommand(ctx context.Context, call extension.Call, in sandbox.Sandbox, args execArgs) (sandbox.Sandbox, error) {
	cwd := permission.Resolve(in.Environment().GetCwd(), args.Workdir)
	grant := args.AdditionalPermissions.Grant(cwd)
	switch args.SandboxPermissions {
	case "require_escalated":
		grant = permission.Join(grant, everything())
	case "", "use_default", "with_additional_permissions":
	default:
		return in, errors.New("sandbox_permissions must be use_default, with_additional_permissions or require_escalated")
	}
	verdict, err := s.judge(args.judged())
	if err != nil {
		return in, err
	}
	question := commandQuestion(args.Justification, nil, &spindlev1.CommandApproval{Command: args.shown(), Cwd: cwd})
	if rules.Offerable(args.PrefixRule, args.shown()) {
		question.GetCommand().Prefix = args.PrefixRule
	}
	if !permission.Covers(in.Permissions(), grant) {
		question.Grant = grant
	}
	switch {
	case verdict.Decision == rules.Allow:
		return in.With(question.GetGrant()), approval.CheckGrant(ctx, s.turn, in, question.GetGrant())
	case verdict.Decision == rules.Prompt:
		return approval.Require(ctx, s.turn, call, in, question, askByRule(question, verdict))
	case question.GetGrant() != nil:
		return approval.Require(ctx, s.turn, call, in, question, "the command asks for more than the sandbox allows")
	case risksUsersFiles(in, args.Cmd):
		question.Reason = cmp.Or(question.GetReason(), "It forces the removal of files.")
		return approval.Require(ctx, s.turn, call, in, question, "rm -f in the user's own folder needs approval (plain rm does not)")
	case approval.AlwaysAsks(s.turn):
		return approval.Require(ctx, s.turn, call, in, question, "")
	}
	return in, nil
}

// risksUsersFiles is false for a managed workspace, which is the thread's own to ruin.
func risksUsersFiles(in sandbox.Sandbox, command string) bool {
	return in.Environment().GetSpec().GetBound() != nil && permission.Mode(in.Permissions()) != permission.FullAccess && script.ForcesRemoval(command)
}

// rerunQuestion returns the question to put about a command that the sandbox got in the way of, or nil.
func (s shell) rerunQuestion(in sandbox.Sandbox, args execArgs, process *executorv1.ProcessResult) *spindlev1.Question {
	if process.ExitCode == nil || !approval.MayAsk(s.turn) || process.GetExitCode() == 0 && len(process.GetBlockedHosts()) == 0 {
		return nil
	}
	command := &spindlev1.CommandApproval{Command: args.shown(), Cwd: process.GetCwd(), Rerun: true}
	output := strings.ToLower(string(process.GetHead()) + string(process.GetTail()))
	mentions := func(words []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(output, word) })
	}
	// A command that succeeded, and says nothing of a host, did not need it.
	if hosts := process.GetBlockedHosts(); len(hosts) > 0 && (process.GetExitCode() != 0 || mentions(hosts)) {
		command.BlockedHosts = hosts
		return commandQuestion("The proxy refused "+strings.Join(hosts, ", ")+". Run it again with access?", &spindlev1.Permissions{AllowedHosts: hosts}, command)
	}
	if approval.OffersRerun(s.turn) && process.GetExitCode() != 0 && mentions(denials) && !permission.Covers(in.Permissions(), everything()) {
		return commandQuestion("The sandbox seems to have stopped it. Run it again with full access?", everything(), command)
	}
	return nil
}

// approveTyping keeps one approved command from becoming a way to run others:
// what is typed into a process runs with its permissions, not the turn's.
func (s shell) approveTyping(ctx context.Context, call extension.Call, in sandbox.Sandbox, request *executorv1.WriteStdinRequest) error {
	if request.GetChars() == "" || request.GetChars() == interrupt {
		return nil
	}
	verdict := s.book().JudgeTyped(request.GetChars())
	if err := forbidden(verdict); err != nil {
		return err
	}
	processes, err := s.turn.Executor.Processes(ctx)
	i := slices.IndexFunc(processes, func(process *spindlev1.Process) bool { return process.GetSessionId() == request.GetSessionId() })
	if i < 0 {
		return err
	}
	process := processes[i]
	held := permission.Join(process.GetPermissions(), &spindlev1.Permissions{SandboxMode: permission.Mode(process.GetPermissions())})
	if permission.Covers(in.Permissions(), held) && !approval.AlwaysAsks(s.turn) && verdict.Decision != rules.Prompt {
		return nil
	}
	if err := approval.CheckBounds(s.turn, held); err != nil {
		return err
	}
	question := commandQuestion("Type into this command, which is still running?", nil,
		&spindlev1.CommandApproval{Command: process.GetCommand(), Cwd: process.GetCwd(), Stdin: request.GetChars()})
	need := "that session has more permissions than this turn"
	if verdict.Decision == rules.Prompt && permission.Covers(in.Permissions(), held) {
		need = askByRule(question, verdict)
	}
	_, err = approval.Require(ctx, s.turn, call, in, question, need)
	return err
}
