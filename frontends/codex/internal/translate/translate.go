// Package translate turns the messages of Spindle's API into those of Codex's
// app-server protocol, and back. It does no I/O. Its errors are for the client to read.
package translate

import (
	"path"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// ProtocolVersion is the release of Codex whose protocol the gateway speaks.
const ProtocolVersion = "0.177.4"

// Cwd is where a thread's commands start. Clients need one even if it has no environment.
func Cwd(thread *spindlev1.Thread) string {
	if environments := thread.GetEnvironments(); len(environments) > 0 {
		own := thread.GetSettings().GetCwd()
		if path.IsAbs(own) {
			return path.Clean(own)
		}
		return path.Join(environments[0].GetCwd(), own)
	}
	return "/"
}

// Thread describes a thread, without its turns.
func (c *Catalog) Thread(thread *spindlev1.Thread) wire.Thread {
	settings := c.Settings(thread)
	return placed(wire.Thread{
		ID: thread.GetId(), SessionID: thread.GetId(), ForkedFromID: thread.GetFork().GetParentThreadId(),
		Name: thread.GetName(), Preview: thread.GetPreview(), Cwd: settings.Cwd, Ephemeral: thread.GetEphemeral(),
		Model: settings.Model, ModelProvider: settings.ModelProvider, ReasoningEffort: settings.Effort,
		// This is the source that Codex gives the threads of its own app-server, and that its clients list.
		Source: "vscode", HistoryMode: "paginated", CLIVersion: ProtocolVersion,
		CreatedAt: thread.GetCreateTime().GetSeconds(), UpdatedAt: thread.GetUpdateTime().GetSeconds(), RecencyAt: thread.GetUpdateTime().GetSeconds(),
		Status: status(thread.GetState() == spindlev1.ThreadState_THREAD_STATE_RUNNING, thread.GetQuestions()),
	}, thread.GetSubAgent())
}

// Opened describes a thread to a client that is going to work in it.
func (c *Catalog) Opened(thread *spindlev1.Thread) *wire.OpenedThread {
	settings := c.Settings(thread)
	return &wire.OpenedThread{Thread: c.Thread(thread), Settings: settings.Settings, Sandbox: settings.SandboxPolicy, ReasoningEffort: settings.Effort}
}

func status(running bool, questions []*spindlev1.Question) wire.ThreadStatus {
	if !running {
		return wire.ThreadStatus{Type: "idle"}
	}
	var approval, input bool
	for _, question := range questions {
		switch question.GetKind().(type) {
		case *spindlev1.Question_ClientTool: // No person is waited for.
		case *spindlev1.Question_UserInput, *spindlev1.Question_McpElicitation:
			input = true
		default:
			approval = true
		}
	}
	flags := []string{}
	if approval {
		flags = append(flags, "waitingOnApproval")
	}
	if input {
		flags = append(flags, "waitingOnUserInput")
	}
	return wire.ThreadStatus{Type: "active", ActiveFlags: flags}
}

// RunningTurn describes a turn of which only the id is known.
func RunningTurn(id string) wire.Turn {
	return wire.Turn{ID: id, Status: wire.StatusInProgress, ItemsView: wire.ViewNotLoaded}
}

// Turn describes a turn, without its items.
func Turn(turn *spindlev1.Turn) wire.Turn {
	told := RunningTurn(turn.GetId())
	told.StartedAt, told.CompletedAt = turn.GetStartTime().GetSeconds(), turn.GetEndTime().GetSeconds()
	switch turn.GetStatus() {
	case spindlev1.TurnStatus_TURN_STATUS_COMPLETED:
		told.Status = wire.StatusCompleted
	case spindlev1.TurnStatus_TURN_STATUS_INTERRUPTED:
		told.Status = wire.StatusInterrupted
	case spindlev1.TurnStatus_TURN_STATUS_FAILED:
		told.Status, told.Error = wire.StatusFailed, turnError(turn.GetError())
	default:
		return told
	}
	told.DurationMS = new(turn.GetProfile().GetDurationMs())
	return told
}

var errorInfos = map[spindlev1.ErrorCode]any{
	spindlev1.ErrorCode_ERROR_CODE_INTERNAL:             "internalServerError",
	spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNREACHABLE: map[string]wire.Empty{"httpConnectionFailed": {}},
	spindlev1.ErrorCode_ERROR_CODE_PROVIDER_UNAVAILABLE: "serverOverloaded",
	spindlev1.ErrorCode_ERROR_CODE_RATE_LIMITED:         "rateLimitExceeded",
	spindlev1.ErrorCode_ERROR_CODE_QUOTA_EXCEEDED:       "usageLimitExceeded",
	spindlev1.ErrorCode_ERROR_CODE_BUDGET_EXCEEDED:      "usageLimitExceeded",
	spindlev1.ErrorCode_ERROR_CODE_TENANT_QUOTA:         "usageLimitExceeded",
	spindlev1.ErrorCode_ERROR_CODE_STREAM_BROKEN:        map[string]wire.Empty{"responseStreamDisconnected": {}},
	spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW:     "contextWindowExceeded",
	spindlev1.ErrorCode_ERROR_CODE_REQUEST_REJECTED:     "badRequest",
	spindlev1.ErrorCode_ERROR_CODE_MODEL_NOT_FOUND:      "modelNotFound",
	spindlev1.ErrorCode_ERROR_CODE_EXECUTOR_UNAVAILABLE: "sandboxError",
}

func turnError(failure *spindlev1.Error) *wire.TurnError {
	info, known := errorInfos[failure.GetCode()]
	if !known {
		info = "other"
	}
	return &wire.TurnError{Message: failure.GetMessage(), CodexErrorInfo: info}
}

func millis(t *timestamppb.Timestamp) int64 { return t.GetSeconds()*1e3 + int64(t.GetNanos())/1e6 }

// quote makes one word for a POSIX shell. It uses single quotes alone, as clients split commands by those rules.
func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
