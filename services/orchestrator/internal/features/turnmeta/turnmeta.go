// Package turnmeta tells providers and MCP servers which thread, turn and repository a request
// belongs to, in the fields that Codex uses.
package turnmeta

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/google/uuid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/chore"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

type fields = map[string]any

type repository struct {
	Remotes    map[string]string `json:"associated_remote_urls,omitempty"`
	Head       string            `json:"latest_git_commit_hash,omitempty"`
	HasChanges *bool             `json:"has_changes,omitempty"`
}

// headStart lets the first request leave before git takes a processor. Only later ones can carry its findings in any case.
const headStart = 10 * time.Millisecond

type noteKey struct{}

// Register adds the hooks.
func Register(registry *extension.Registry) {
	registry.Background = append(registry.Background, askGit)
	registry.Describe = describe
}

// askGit leaves its findings for whichever requests come after it. None waits for them.
func askGit(ctx context.Context, turn *extension.Turn) {
	if chore.Sleep(ctx, headStart) != nil {
		return
	}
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

// template has what every receiver gets.
func template(turn *extension.Turn, occasion extension.Occasion) fields {
	f := fields{"session_id": turn.Root().ID.String(), "thread_id": turn.Key.ID.String()}
	if !occasion.Prewarm {
		f["turn_id"], f["turn_started_at_unix_ms"] = turn.ID, turn.Started.UnixMilli()
	}
	if len(turn.Environments) > 0 {
		mode := permission.Mode(turn.Settings.GetPermissions())
		f["sandbox_mode"] = strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(mode.String(), "SANDBOX_MODE_"), "_", "-"))
	}
	if fork := occasion.Fork; fork != nil {
		f["forked_from_thread_id"], f["forked_from_ordinal_exclusive"] = fork.GetParentThreadId(), fork.GetSeq()+1
	}
	setIfAny(f, "parent_thread_id", cmp.Or(turn.SubAgent.GetParentThreadId(), occasion.Origin.ParentThreadID))
	switch {
	case occasion.Review:
		f["subagent_kind"] = "review"
	case turn.SubAgent != nil:
		f["subagent_kind"] = "collab_spawn"
	case turn.Errand != nil:
		f["subagent_kind"] = turn.Errand.GetKind()
	}
	if repositories, known := turn.Notes.Load(noteKey{}); known {
		f["workspaces"] = repositories
	}
	for key, value := range occasion.Extras {
		if !settings.IsReservedMetadataKey(key) {
			f[key] = value
		}
	}
	return f
}

func setIfAny(f fields, key, value string) {
	if value != "" {
		f[key] = value
	}
}

// describe returns the metadata of a request to a model.
func describe(turn *extension.Turn, occasion extension.Occasion) string {
	f := template(turn, occasion)
	// Every tenant looks like an installation of its own.
	f["installation_id"] = uuid.NewSHA1(turn.Key.Tenant, []byte("installation")).String()
	f["window_id"], f["window_number"], f["context_window_id"] = fmt.Sprintf("%s:%d", turn.Key.ID, occasion.Window), occasion.Window, occasion.WindowID
	setIfAny(f, "agent_name", cmp.Or(turn.SubAgent.GetPath(), turn.AgentName))
	setIfAny(f, "parent_turn_id", occasion.Origin.ParentTurnID)
	setIfAny(f, "root_turn_id", occasion.Origin.RootTurnID())
	switch {
	case occasion.Prewarm:
		f["request_kind"] = "prewarm"
	case strings.HasPrefix(turn.Errand.GetKind(), "memory"):
		f["request_kind"] = "memory"
	case occasion.Compaction != 0:
		f["request_kind"], f["compaction"] = "compaction", compactionDetails(occasion)
	default:
		f["request_kind"] = "turn"
	}
	for key, value := range turn.Settings.GetResponsesApiMetadata() {
		f[key] = value
	}
	shorten(f)
	if turn.Settings.GetToolsInMetadata() && turn.Model.GetResponsesLite() {
		f[model.ToolsKey] = toolsByNamespace(occasion)
	}
	return asciiJSON(f)
}

func toolsByNamespace(occasion extension.Occasion) fields {
	namespaces, members := fields{}, map[string]fields{}
	for _, tool := range occasion.Tools {
		namespace := cmp.Or(tool.GetNamespace(), "functions")
		if members[namespace] == nil {
			members[namespace] = fields{}
			namespaces[namespace] = fields{"name": namespace, "functions": members[namespace]}
		}
		members[namespace][tool.GetName()] = fields{"name": tool.GetName()}
	}
	return namespaces
}

func compactionDetails(occasion extension.Occasion) fields {
	details := fields{"trigger": "auto", "reason": "context_limit", "implementation": "responses", "phase": "pre_turn", "strategy": "memento"}
	if occasion.MidTurn {
		details["phase"] = "mid_turn"
	}
	if occasion.Remotely {
		details["implementation"] = "responses_compaction_v2"
	}
	switch occasion.Compaction {
	case spindlev1.CompactionReason_COMPACTION_REASON_USER_REQUESTED:
		details["trigger"], details["reason"], details["phase"] = "manual", "user_requested", "standalone_turn"
	case spindlev1.CompactionReason_COMPACTION_REASON_MODEL_DOWNSHIFT:
		details["reason"] = "model_downshift"
	case spindlev1.CompactionReason_COMPACTION_REASON_PROVIDER_SWITCH:
		details["reason"] = "comp_hash_changed"
	}
	return details
}

// shorten drops whole remote URLs, origin's last, until the metadata fits a header.
func shorten(f fields) {
	repositories, _ := f["workspaces"].(map[string]repository)
	for _, keep := range []string{"origin", ""} {
		if len(repositories) == 0 || len(asciiJSON(f)) < model.MaxHeaderBytes {
			return
		}
		repositories = maps.Clone(repositories)
		for root, found := range repositories {
			found.Remotes = maps.Clone(found.Remotes)
			maps.DeleteFunc(found.Remotes, func(name, _ string) bool { return name != keep })
			repositories[root] = found
		}
		f["workspaces"] = repositories
	}
}

// ForMCP returns the `_meta` of a call to an MCP server, which learns nothing of the agent, of its ancestry or of configured keys.
func ForMCP(turn *extension.Turn, occasion extension.Occasion, callID string) map[string]any {
	f := template(turn, occasion)
	for key := range turn.Settings.GetResponsesApiMetadata() {
		delete(f, key)
	}
	delete(f, "reasoning_effort")
	delete(f, "user_input_requested_during_turn")
	f["model"] = turn.Model.GetName()
	setIfAny(f, "reasoning_effort", cmp.Or(turn.Settings.GetReasoningEffort(), turn.Model.GetDefaultReasoningEffort()))
	if occasion.UserInputRequested {
		f["user_input_requested_during_turn"] = true
	}
	return fields{"callId": callID, "x-codex-turn-metadata": f}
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
