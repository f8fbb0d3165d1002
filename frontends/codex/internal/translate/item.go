package translate

import (
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Entries returns what a client is shown of a thread's items, which are in the
// order of the log. A call and its result make one entry, in the call's place.
func Entries(thread *spindlev1.Thread, items []*spindlev1.Item) []wire.ItemEntry {
	results := map[string]*spindlev1.Item{}
	for _, item := range items {
		if result := item.GetToolResult(); result != nil {
			results[result.GetCallId()] = item
		}
	}
	var entries []wire.ItemEntry
	for _, item := range items {
		told, last := message(thread.GetId(), item), item
		if item.GetToolCall() != nil {
			last = results[item.GetId()]
			told = newCall(item, thread.GetId(), Cwd(thread)).show(last)
		}
		if told != nil {
			entries = append(entries, wire.ItemEntry{
				Item: told, TurnID: item.GetTurnId(), StartedAtMS: millis(item.GetStartTime()), CompletedAtMS: millis(last.GetEndTime()),
			})
		}
	}
	return entries
}

// message translates an item that is complete in itself. It returns nil for any other, and for what only the model sees.
func message(threadID string, item *spindlev1.Item) wire.Item {
	switch kind := item.GetKind().(type) {
	case *spindlev1.Item_UserMessage:
		if kind.UserMessage.GetAuthor() == "goal" {
			return nil
		}
		return wire.UserMessage{
			ItemHead: wire.ItemHead{Type: "userMessage", ID: item.GetId()},
			ClientID: kind.UserMessage.GetClientId(), Content: userInput(threadID, kind.UserMessage.GetParts()),
		}
	case *spindlev1.Item_AgentMessage:
		return agentMessage(item.GetId(), kind.AgentMessage)
	case *spindlev1.Item_Reasoning:
		return reasoning(item.GetId(), kind.Reasoning)
	case *spindlev1.Item_Compaction:
		return wire.ItemHead{Type: "contextCompaction", ID: item.GetId()}
	}
	return nil
}

func agentMessage(id string, message *spindlev1.AgentMessage) wire.Item {
	told := wire.AgentMessage{ItemHead: wire.ItemHead{Type: "agentMessage", ID: id}, Text: message.GetText()}
	// A client cannot read an item with a label that it does not know.
	if phase := message.GetPhase(); phase == "commentary" || phase == "final_answer" {
		told.Phase = phase
	}
	return told
}

func reasoning(id string, thought *spindlev1.Reasoning) wire.Item {
	return wire.Reasoning{ItemHead: wire.ItemHead{Type: "reasoning", ID: id}, Summary: thought.GetSummary(), Content: thought.GetContent()}
}
