package hooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/mcp"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

const (
	spillDir     = "/tmp/hook_outputs"
	spillTimeout = 10 * time.Second
	// maxArgumentBytes bounds an MCP hook's input once its placeholders are filled.
	maxArgumentBytes = 4 << 20
)

var placeholder = regexp.MustCompile(`\$\{([^{}]+)\}`)

// A handler is a hook with the event that it is to read.
type handler struct {
	*feature
	turn  *extension.Turn
	hook  *spindlev1.Hook
	input string
}

// handle runs the hook, and writes the outcome into its run. It also returns the error that made that fail, if any.
func (h handler) handle(ctx context.Context, effect *sandbox.Effect, started io.Writer, run *spindlev1.HookRun) (err error) {
	var said utterance
	if h.turn = standingOn(h.hook, h.turn); h.hook.GetMcpTool() != nil {
		said.stdout, err = h.callMCP(ctx, effect)
	} else {
		said, err = h.runCommand(ctx, effect, started)
	}
	if err == nil {
		err = said.interpret(run)
	}
	if err != nil {
		run.Status, run.Reason, run.Context, run.UpdatedInput, run.Allows = failed, text.FromBytes([]byte(err.Error())), "", "", false
	}
	run.Reason, run.SystemMessage = text.Head(run.GetReason(), maxSaidBytes), text.Head(run.GetSystemMessage(), maxSaidBytes)
	run.Context = h.fit(ctx, run)
	return err
}

// standingOn returns the turn as a hook is to have it: with the variables and the server of its footing, if it has one.
func standingOn(h *spindlev1.Hook, turn *extension.Turn) *extension.Turn {
	footing := h.GetFooting()
	if footing == nil {
		return turn
	}
	own := *turn
	own.Settings, own.Sandboxes = &spindlev1.Settings{Permissions: turn.Settings.GetPermissions()}, nil
	if server := footing.GetMcpServer(); server != nil {
		own.Settings.McpServers = map[string]*spindlev1.McpServer{h.GetMcpTool().GetServer(): server}
	}
	for _, in := range turn.Sandboxes {
		own.Sandboxes = append(own.Sandboxes, in.WithVariables(footing.GetShellEnvironmentPolicy()))
	}
	return &own
}

func (h handler) timeout() time.Duration {
	return time.Duration(hook.TimeoutSeconds(h.hook)) * time.Second
}

func (h handler) timedOut() error { return fmt.Errorf("it timed out after %s", h.timeout()) }

// runCommand uses no login shell, whose profile the model may have written.
func (h handler) runCommand(ctx context.Context, effect *sandbox.Effect, started io.Writer) (said utterance, _ error) {
	if len(h.turn.Sandboxes) == 0 {
		return said, errors.New("the thread has no environment to run it in")
	}
	request := &executorv1.ExecRequest{
		Command: h.hook.GetCommand(), Yield: durationpb.New(h.timeout()), KillOnYield: true, Filter: &executorv1.Filter{Input: []byte(h.input + "\n")},
	}
	for name, value := range h.hook.GetEnv() {
		request.Command = strings.ReplaceAll(request.GetCommand(), "${"+name+"}", value)
		request.Filter.Variables = append(request.Filter.Variables, name+"="+value)
	}
	if h.hook.GetEnv()[hook.DataVariable] != "" {
		request.Command = hook.MakeDataFolder + request.GetCommand()
	}
	process, err := h.turn.Sandboxes[0].Exec(ctx, effect, request, started)
	switch {
	case err != nil:
		return said, err
	case process.GetCutShort():
		return said, errors.New("its executor shut down")
	case process.GetTimedOut():
		return said, h.timedOut()
	case process.GetOmittedBytes() > 0:
		return said, errors.New("it printed more than 1 MiB")
	}
	said.stdout, _ = text.FromFile(append(process.GetHead(), process.GetTail()...))
	said.stderr, _ = text.FromFile(process.GetErrors())
	said.exitCode = process.GetExitCode()
	return said, nil
}

func (h handler) callMCP(ctx context.Context, effect *sandbox.Effect) (string, error) {
	tool := h.hook.GetMcpTool()
	arguments, err := expand(cmp.Or(tool.GetInput(), "{}"), h.input)
	if err != nil {
		return "", err
	}
	// A deadline would travel with the call, and could end it there before it had passed here.
	timed, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(h.timeout(), cancel).Stop()
	client := mcp.Client{Source: h.source, Turn: h.turn, Apart: h.hook.GetFooting() != nil}
	said, err := client.CallForText(timed, effect, mcp.ToolCall{Server: tool.GetServer(), Tool: tool.GetTool(), Arguments: []byte(arguments)})
	if err != nil && timed.Err() != nil && ctx.Err() == nil {
		return "", errors.Join(h.timedOut(), h.turn.Executor.Cancel(ctx, []string{effect.ID}))
	}
	return said, err
}

// expand fills the placeholders in the strings of a JSON template from an event. A string that is only one takes the field's own type.
func expand(template, event string) (string, error) {
	var value any
	decoder := json.NewDecoder(strings.NewReader(template))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		return "", err
	}
	e := expansion{event: gjson.Parse(event)}
	value = e.fill(value)
	return extension.JSON(value), e.err
}

type expansion struct {
	event gjson.Result
	bytes int
	err   error
}

func (e *expansion) fill(value any) any {
	switch held := value.(type) {
	case map[string]any:
		for key := range held {
			held[key] = e.fill(held[key])
		}
	case []any:
		for i := range held {
			held[i] = e.fill(held[i])
		}
	case string:
		if held != "" && placeholder.FindString(held) == held {
			return json.RawMessage(cmp.Or(e.field(held).Raw, "null"))
		}
		return placeholder.ReplaceAllStringFunc(held, func(found string) string { return e.field(found).String() })
	}
	return value
}

func (e *expansion) field(found string) gjson.Result {
	field := e.event
	for name := range strings.SplitSeq(found[len("${"):len(found)-1], ".") {
		field = field.Get(gjson.Escape(name))
	}
	if e.bytes += len(field.Raw); !field.Exists() {
		e.err = fmt.Errorf("the event has no field for %s in its input", found)
	} else if e.bytes > maxArgumentBytes {
		e.err = fmt.Errorf("its input would have more than %d MiB", maxArgumentBytes>>20)
	}
	if e.err != nil {
		return gjson.Result{}
	}
	return field
}

// fit returns a run's context or, if that is too long, its two ends and where the rest is.
func (h handler) fit(ctx context.Context, run *spindlev1.HookRun) string {
	whole, limit := run.GetContext(), int(*cmp.Or(h.hook.AdditionalContextLimit, new(int32(hook.DefaultContextTokens))))*prompt.BytesPerToken
	if limit == 0 || len(whole) <= limit {
		return whole
	}
	preview := prompt.Truncate(whole, limit)
	if len(h.turn.Sandboxes) == 0 {
		return preview
	}
	path := spillDir + "/" + run.GetId() + ".txt"
	saved, err := h.turn.Sandboxes[0].Exec(ctx, sandbox.Unlogged(), &executorv1.ExecRequest{
		Command: "mkdir -p " + spillDir + " && cat >" + path, Yield: durationpb.New(spillTimeout), KillOnYield: true, Filter: &executorv1.Filter{Input: []byte(whole)},
	}, io.Discard)
	if err != nil || saved.GetExitCode() != 0 {
		return preview
	}
	return preview + "\n\nAll of it is in " + path + "."
}
