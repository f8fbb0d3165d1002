package turnmeta

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

func newTurn() *extension.Turn {
	return &extension.Turn{
		ID: "turn", AgentName: "agent", Notes: &sync.Map{}, Model: &samplerv1.Model{Name: "real", DefaultReasoningEffort: "low", ResponsesLite: true},
		Settings: &spindlev1.Settings{ResponsesApiMetadata: map[string]string{"team": "ours"}, ToolsInMetadata: new(true)},
	}
}

func TestAnMCPServerLearnsOnlyItsShare(t *testing.T) {
	occasion := extension.Occasion{
		Origin: thread.Origin{ParentTurnID: "parent"}, Tools: []*samplerv1.Tool{{Name: "tool"}},
		Extras: map[string]string{"team": "twin", "ticket": "7", "model": "forged", "user_input_requested_during_turn": "forged", "window_id": "forged"},
	}
	meta := ForMCP(newTurn(), occasion, "call")
	blob := meta["x-codex-turn-metadata"].(fields)
	want := []string{"model", "reasoning_effort", "session_id", "thread_id", "ticket", "turn_id", "turn_started_at_unix_ms"}
	if keys := slices.Sorted(maps.Keys(blob)); !slices.Equal(keys, want) || blob["model"] != "real" || blob["reasoning_effort"] != "low" || meta["callId"] != "call" {
		t.Errorf("_meta = %v", meta)
	}
	occasion.UserInputRequested = true
	if blob := ForMCP(newTurn(), occasion, "call")["x-codex-turn-metadata"].(fields); blob["user_input_requested_during_turn"] != true {
		t.Errorf("after a question: %v", blob)
	}
}

func TestRemotesMakeWayForAHeaderAndOriginGoesLast(t *testing.T) {
	turn, remotes := newTurn(), map[string]string{"origin": "https://git.test/origin"}
	for i := range 100 {
		remotes[fmt.Sprint("fork", i)] = "https://git.test/" + strings.Repeat("x", 100)
	}
	turn.Notes.Store(noteKey{}, map[string]repository{"root": {Remotes: remotes, Head: "head"}})
	got := gjson.Get(describe(turn, extension.Occasion{}), "workspaces.root").Raw
	if want := `{"associated_remote_urls":{"origin":"https://git.test/origin"},"latest_git_commit_hash":"head"}`; got != want || len(remotes) != 101 {
		t.Errorf("the repository is described as %s", got)
	}
}
