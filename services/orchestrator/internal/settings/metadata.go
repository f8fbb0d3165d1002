package settings

import (
	"slices"
	"strings"
)

var reservedMetadataKeys = strings.Fields(`installation_id session_id thread_id agent_name turn_id window_id window_number
	context_window_id request_kind compaction code_mode_tool_names tool_namespaces_info turn_started_at_unix_ms
	history_ingest_requested analytics_enabled history_initialization forked_from_thread_id
	forked_from_ordinal_exclusive parent_thread_id parent_turn_id root_turn_id subagent_kind thread_source
	turn_trigger sandbox sandbox_mode auto_review_enabled node_repl_auto_review_required node_repl_disabled
	workspaces mcp_attribution guardian_credits_requested guardian_recorded_items x-codex-installation-id
	x-codex-window-id x-codex-turn-metadata x-codex-parent-thread-id x-openai-subagent`)

// IsReservedMetadataKey reports whether a key of the turn metadata means something to providers, so that nobody may set it.
func IsReservedMetadataKey(key string) bool { return slices.Contains(reservedMetadataKeys, key) }
