// Package turnmeta tells providers which thread, turn and repository a request
// belongs to, in the fields and headers that Codex uses.
package turnmeta

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const (
	blobKey   = "x-codex-turn-metadata"
	windowKey = "x-codex-window-id"
	// maxHeaderBytes stays under what common proxies take. A larger blob goes in the body alone.
	maxHeaderBytes = 8000
)

// reserved keys mean something to providers, so no caller may set them.
var reserved = strings.Fields(`installation_id session_id thread_id agent_name turn_id window_id window_number
	context_window_id request_kind compaction code_mode_tool_names tool_namespaces_info turn_started_at_unix_ms
	history_ingest_requested analytics_enabled history_initialization forked_from_thread_id
	forked_from_ordinal_exclusive parent_thread_id parent_turn_id root_turn_id subagent_kind thread_source
	turn_trigger sandbox sandbox_mode auto_review_enabled node_repl_auto_review_required node_repl_disabled
	workspaces mcp_attribution guardian_credits_requested guardian_recorded_items x-codex-installation-id
	x-codex-window-id x-codex-turn-metadata x-codex-parent-thread-id x-openai-subagent`)

type repository struct {
	Remotes    map[string]string `json:"associated_remote_urls,omitempty"`
	Head       string            `json:"latest_git_commit_hash,omitempty"`
	HasChanges *bool             `json:"has_changes,omitempty"`
}

type noteKey struct{}

// Register adds the hooks.
func Register(registry *extension.Registry) {
	registry.Background = append(registry.Background, askGit)
	registry.StepStarted = append(registry.StepStarted, annotate)
}

// askGit leaves its findings for whichever requests come after it. None waits for them.
func askGit(ctx context.Context, turn *extension.Turn) {
	repositories := map[string]repository{}
	for _, in := range turn.Sandboxes {
		if found, _ := in.DescribeRepository(ctx); found.GetRoot() != "" { // What cannot be learnt is left out.
			repositories[found.GetRoot()] = repository{Remotes: found.GetRemoteUrls(), Head: found.GetHead(), HasChanges: found.HasChanges}
		}
	}
	if len(repositories) > 0 {
		turn.Notes.Store(noteKey{}, repositories)
	}
}

func annotate(turn *extension.Turn, request *extension.Request) {
	threadID := turn.Key.ID.String()
	windowID := fmt.Sprintf("%s:%d", threadID, request.Window)
	fields := map[string]any{
		"session_id": threadID, "thread_id": threadID, "turn_id": turn.ID, "request_kind": "turn",
		"window_id": windowID, "window_number": request.Window, "turn_started_at_unix_ms": turn.Started.UnixMilli(),
	}
	if request.Compaction {
		fields["request_kind"] = "compaction"
	}
	if repositories, known := turn.Notes.Load(noteKey{}); known {
		fields["workspaces"] = repositories
	}
	for key, value := range request.Extras {
		if !slices.Contains(reserved, key) {
			fields[key] = value
		}
	}
	blob := asciiJSON(fields)
	request.Metadata = map[string]string{"session_id": threadID, "thread_id": threadID, "turn_id": turn.ID, windowKey: windowID, blobKey: blob}
	request.Headers = map[string]string{"session-id": threadID, "thread-id": threadID, windowKey: windowID}
	if len(blob) <= maxHeaderBytes {
		request.Headers[blobKey] = blob
	}
}

// asciiJSON returns JSON that is also a legal header value.
func asciiJSON(fields map[string]any) string {
	encoded, _ := json.Marshal(fields) // Strings, numbers and maps of them always encode.
	var out strings.Builder
	out.Grow(len(encoded))
	for _, r := range string(encoded) {
		if r < unicode.MaxASCII {
			out.WriteByte(byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}
