// Package shell gives the model exec_command and write_stdin. Their parameters
// and result lines are the ones that models are trained on.
package shell

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/approval"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/patching"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

const (
	defaultOutputTokens = 10_000
	maxScriptTokens     = 250_000
)

// These bound how long a call waits for its process.
var (
	execYield  = extension.Timeout{Least: 250 * time.Millisecond, Usual: 10 * time.Second, Most: 30 * time.Second}
	writeYield = extension.Timeout{Least: 250 * time.Millisecond, Usual: 250 * time.Millisecond, Most: 30 * time.Second}
	pollYield  = extension.Timeout{Least: 5 * time.Second, Usual: 5 * time.Second, Most: 5 * time.Minute}
)

type execArgs struct {
	Cmd                   string           `json:"cmd" jsonschema:"The shell script to run."`
	Workdir               string           `json:"workdir,omitempty" jsonschema:"Where to run it. The default is the working directory."`
	TTY                   bool             `json:"tty,omitempty" jsonschema:"Run it on a terminal, so that write_stdin can type into it. Otherwise stdin is empty."`
	YieldTimeMS           *float64         `json:"yield_time_ms,omitempty" jsonschema:"How long to wait for it to exit before returning a session ID: 250 to 30000, by default 10000."`
	MaxOutputTokens       float64          `json:"max_output_tokens,omitempty" jsonschema:"The most output to return, by default 10000 tokens. The middle is left out."`
	Shell                 string           `json:"shell,omitempty" jsonschema:"The shell to use. The default is bash."`
	Login                 *bool            `json:"login,omitempty" jsonschema:"Whether the shell is a login shell. The default is true."`
	SandboxPermissions    string           `json:"sandbox_permissions,omitempty" jsonschema:"Asks the user for more than the sandbox allows, if your instructions say that you may: for additional_permissions, or with require_escalated for all that can be had."`
	AdditionalPermissions approval.Request `json:"additional_permissions,omitzero" jsonschema:"With with_additional_permissions: what the command needs."`
	Justification         string           `json:"justification,omitempty" jsonschema:"When asking for more: why, in a sentence for the user."`
	PrefixRule            []string         `json:"prefix_rule,omitempty" jsonschema:"When asking for more: the first words of the command, such as go and test. The user may then approve all commands that start so."`
	extension.InEnvironment
}

type stdinArgs struct {
	SessionID       float64  `json:"session_id" jsonschema:"The session ID that exec_command returned."`
	Chars           string   `json:"chars,omitempty" jsonschema:"What to type. Leave it empty to wait for more output. U+0003 interrupts."`
	YieldTimeMS     *float64 `json:"yield_time_ms,omitempty" jsonschema:"How long to wait for output: 250 to 30000 after typing, 5000 to 300000 otherwise."`
	MaxOutputTokens float64  `json:"max_output_tokens,omitempty" jsonschema:"The most output to return, by default 10000 tokens. The middle is left out."`
	extension.InEnvironment
}

// Register offers the tools to every turn that has an environment.
func Register(registry *extension.Registry) {
	registry.Admitters = append(registry.Admitters, admitUserCommand)
	registry.Fragments = append(registry.Fragments, rulesFragment)
	exec := extension.NewFunction[execArgs]("exec_command",
		"Runs a shell command in the sandbox. Returns its output and exit code or, if it is still running after the wait, a session ID for write_stdin.",
		func(schema *jsonschema.Schema) {
			schema.Properties["sandbox_permissions"].Enum = []any{"use_default", "with_additional_permissions", "require_escalated"}
		})
	stdin := extension.NewFunction[stdinArgs]("write_stdin",
		"Types into a command that is still running, or just waits for it, and returns the output that is new.")
	registry.Tools = append(registry.Tools, func(turn *extension.Turn) []extension.Tool {
		if len(turn.Sandboxes) == 0 {
			return nil
		}
		s := shell{turn}
		return []extension.Tool{
			{Spec: exec.Spec(turn), Parallel: isNoPatch, OnExecutor: true, Returns: valueType, Run: exec.Bind(s.exec)},
			{Spec: stdin.Spec(turn), Parallel: onlyPolls, OnExecutor: true, Returns: valueType, Run: stdin.Bind(s.writeStdin)},
			{Spec: userCommand, ForUser: true, Run: s.runForUser},
		}
	})
}

// A patch in a heredoc must run alone, as it would through its own tool.
func isNoPatch(call *spindlev1.ToolCall) bool { return !patching.Mentioned(call.GetArguments()) }

// What is typed must arrive in call order.
func onlyPolls(call *spindlev1.ToolCall) bool {
	return gjson.Get(call.GetArguments(), "chars").String() == ""
}

type shell struct{ turn *extension.Turn }

func (s shell) exec(ctx context.Context, call extension.Call, args execArgs) (*spindlev1.ToolResult, error) {
	if patch, err := patching.InCommand(args.Cmd, args.Workdir); err != nil {
		return nil, err
	} else if patch != nil {
		patch.EnvironmentID = args.EnvironmentID
		result, err := patching.Apply(ctx, s.turn, call, *patch)
		if err != nil {
			return nil, err
		}
		return structured(call, result, value{ExitCode: new(int32), Output: extension.TextOf(result)}), nil
	}
	in, err := s.turn.Sandboxes.Select(args.EnvironmentID)
	if err != nil {
		return nil, err
	}
	usual := in.Permissions()
	if in, err = s.approveCommand(ctx, call, in, args); err != nil {
		return nil, err
	}
	return s.runWithReruns(ctx, call, in, args, usual)
}

// runWithReruns runs a command, and again with more permissions each time that the user agrees to that.
func (s shell) runWithReruns(ctx context.Context, call extension.Call, in sandbox.Sandbox, args execArgs, usual *spindlev1.Permissions) (*spindlev1.ToolResult, error) {
	for reruns := 0; ; reruns++ {
		process, runErr := in.Exec(ctx, call.Effect(), &executorv1.ExecRequest{
			Command: args.Cmd, Workdir: args.Workdir, Shell: args.Shell, Tty: args.TTY,
			// A login shell runs the home's profile, which any earlier command may have written.
			Login: (args.Login == nil || *args.Login) && s.turn.Settings.GetAllowLoginShell() && proto.Equal(in.Permissions(), usual),
			Yield: durationpb.New(execYield.Of(args.YieldTimeMS)), MaxOutputBytes: s.budgetFor(call, args.MaxOutputTokens),
		}, call.Preview)
		var question *spindlev1.Question
		if errors.Is(runErr, sandbox.ErrUnknownOutcome) {
			question = call.Unreached() // The result was lost while the user thought about it.
		} else if runErr == nil && reruns < maxReruns {
			question = s.rerunQuestion(in, args, process)
		}
		var notes []string
		if question != nil && approval.CheckBounds(s.turn, question.GetGrant()) == nil {
			var err error
			if in, err = approval.Require(ctx, s.turn, call, in, question, ""); err == nil {
				continue
			} else if !errors.Is(err, extension.ErrDeclined) {
				return nil, err
			}
			notes = append(notes, "The user declined to run it again with more permissions.")
		}
		if runErr != nil {
			return nil, runErr
		}
		return reportTo(call, process, notes...), nil
	}
}

func sessionID(given float64) (int32, error) {
	if given != math.Trunc(given) || math.Abs(given) > math.MaxInt32 {
		return 0, fmt.Errorf("%v is not a session ID", given)
	}
	return int32(given), nil
}

func (s shell) writeStdin(ctx context.Context, call extension.Call, args stdinArgs) (*spindlev1.ToolResult, error) {
	id, err := sessionID(args.SessionID)
	if err != nil {
		return nil, err
	}
	in, err := s.turn.Sandboxes.Select(args.EnvironmentID)
	if err != nil {
		return nil, err
	}
	request := &executorv1.WriteStdinRequest{
		SessionId: id, Chars: args.Chars,
		Yield: durationpb.New(writeYield.Of(args.YieldTimeMS)), MaxOutputBytes: s.budgetFor(call, args.MaxOutputTokens),
	}
	if args.Chars == "" {
		request.Yield = durationpb.New(pollYield.Of(args.YieldTimeMS))
	}
	if err := s.approveTyping(ctx, call, in, request); err != nil {
		return nil, err
	}
	process, err := in.WriteStdin(ctx, call.Effect(), request, call.Preview)
	if err != nil {
		return nil, err
	}
	return reportTo(call, process), nil
}

// outputBudget is in bytes. The model can ask for less than its catalog entry allows, but not for more.
func (s shell) outputBudget(askedTokens float64) int64 {
	return OutputBudget(askedTokens, s.turn.Model.GetToolOutputTokens())
}

// budgetFor lets a script ask for more, since what it gets does not go to the model.
func (s shell) budgetFor(call extension.Call, askedTokens float64) int64 {
	if call.GetParentCallId() != "" {
		return OutputBudget(askedTokens, maxScriptTokens)
	}
	return s.outputBudget(askedTokens)
}

// OutputBudget returns the bytes for as many tokens as a call has asked for, or the usual number, within a bound.
func OutputBudget(askedTokens float64, mostTokens int64) int64 {
	if askedTokens < 1 {
		askedTokens = defaultOutputTokens
	}
	return int64(min(askedTokens, float64(mostTokens))) * prompt.BytesPerToken
}
