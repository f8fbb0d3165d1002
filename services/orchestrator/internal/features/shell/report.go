package shell

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
)

const chunkIDDigits = 6

// report words a process's result for the model, with Spindle's own notes after its output.
func report(callID string, process *executorv1.ProcessResult, notes ...string) *spindlev1.ToolResult {
	totalTokens, output := totalTokens(process), Abridged(process)

	var lines strings.Builder
	fmt.Fprintf(&lines, "Chunk ID: %s\nWall time: %.4f seconds\n", chunkID(callID), process.GetWallTime().AsDuration().Seconds())
	if process.ExitCode != nil {
		fmt.Fprintf(&lines, "Process exited with code %d\n", process.GetExitCode())
	} else {
		fmt.Fprintf(&lines, "Process running with session ID %d\n", process.GetSessionId())
	}
	fmt.Fprintf(&lines, "Original token count: %d\nOutput:\n", totalTokens)
	if process.GetOmittedBytes() > 0 {
		fmt.Fprintf(&lines, "Warning: truncated output (original token count: %d)\nTotal output lines: %d\n\n", totalTokens, lineCount(process))
	}
	lines.WriteString(output)
	for _, note := range Notes(process, notes...) {
		fmt.Fprintf(&lines, "\n[%s]", note)
	}

	if notices := process.GetLimitNotices(); process.GetExitCode() != 0 && len(notices) > 0 { // Users see only the detail.
		if output != "" && !strings.HasSuffix(output, "\n") {
			output += "\n"
		}
		output += "[" + strings.Join(notices, "]\n[") + "]\n"
	}
	result := extension.TextResult(lines.String())
	result.Detail = &spindlev1.ToolResult_Command{Command: &spindlev1.CommandResult{
		Command: process.GetCommand(), Cwd: process.GetCwd(), SessionId: process.GetSessionId(), Output: output,
		ExitCode: process.ExitCode,
	}}
	return result
}

// Notes returns what the sandbox has refused a process and the limits that it has reached, and then any more.
func Notes(process *executorv1.ProcessResult, more ...string) (notes []string) {
	if hosts := process.GetBlockedHosts(); len(hosts) > 0 {
		notes = append(notes, "The sandbox's proxy refused: "+strings.Join(hosts, ", ")+".")
	}
	return slices.Concat(notes, process.GetLimitNotices(), more)
}

// valueType is that of a value.
const valueType = "{ output: string; exit_code?: number; session_id?: number; notes?: string[]; original_token_count: number; wall_time_seconds: number }"

// A value is a process's result as a script gets it.
type value struct {
	ChunkID            string   `json:"chunk_id"`
	WallTimeSeconds    float64  `json:"wall_time_seconds"`
	ExitCode           *int32   `json:"exit_code,omitempty"`
	SessionID          int32    `json:"session_id,omitempty"`
	OriginalTokenCount int64    `json:"original_token_count"`
	Output             string   `json:"output"`
	Notes              []string `json:"notes,omitempty"`
}

// reportTo is report for a call that may be a script's.
func reportTo(call extension.Call, process *executorv1.ProcessResult, notes ...string) *spindlev1.ToolResult {
	result := report(call.ID, process, notes...)
	return structured(call, result, value{
		WallTimeSeconds: process.GetWallTime().AsDuration().Seconds(), ExitCode: process.ExitCode, SessionID: process.GetSessionId(),
		OriginalTokenCount: totalTokens(process), Output: result.GetCommand().GetOutput(), Notes: Notes(process, notes...),
	})
}

// structured puts a value in place of a result's text, if the call is a script's.
func structured(call extension.Call, result *spindlev1.ToolResult, v value) *spindlev1.ToolResult {
	if call.GetParentCallId() != "" {
		v.ChunkID = chunkID(call.ID)
		result.Parts, result.Structured = extension.StructuredResult(v).GetParts(), true
	}
	return result
}

func chunkID(callID string) string { return callID[max(0, len(callID)-chunkIDDigits):] }

func totalTokens(process *executorv1.ProcessResult) int64 {
	return prompt.TextTokens(len(process.GetHead()) + len(process.GetTail()) + int(process.GetOmittedBytes()))
}

// Ends are the start and the end of some output, as an executor returns them.
type Ends interface {
	GetHead() []byte
	GetOmittedBytes() int64
	GetTail() []byte
}

// Abridged makes output text, with a marker for its missing middle and no half characters beside that.
func Abridged(process Ends) string {
	head, tail := process.GetHead(), process.GetTail()
	if process.GetOmittedBytes() == 0 {
		return text.FromBytes(append(head, tail...))
	}
	for i := len(head) - 1; i >= max(0, len(head)-utf8.UTFMax); i-- {
		if !utf8.FullRune(head[i:]) {
			head = head[:i]
			break
		}
	}
	for i := 1; i < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	return prompt.Truncated(text.FromBytes(head), int(process.GetOmittedBytes()), text.FromBytes(tail))
}

func lineCount(process *executorv1.ProcessResult) int64 {
	if bytes.HasSuffix(process.GetTail(), []byte("\n")) {
		return process.GetLines()
	}
	return process.GetLines() + 1
}
