// Package transcript shows a model another thread's history, as evidence and not as its own conversation.
package transcript

import (
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	// User is the source of what a person has written. No other entry has it.
	User = "user"
	// maxItemsRead bounds the look back for the user's words.
	maxItemsRead = 5000
	// The most of one of the user's messages, and of any other entry.
	maxUserBytes, maxOtherBytes = 16 << 10, 4 << 10
	// Clean is shown so many times what is kept, which bounds its work and still shows it whatever straddles a cut.
	cleanedMargin = 4
	entryOverhead = 48
)

// A History has threads' items.
type History interface {
	RecentItems(context.Context, thread.Key) iter.Seq2[*spindlev1.Item, error]
}

// An Entry is one item. As JSON, no text can pass for another entry.
type Entry struct {
	// From is User, "another_agent", "agent", "tool_call" or "tool_result".
	From string `json:"from"`
	Tool string `json:"tool,omitempty"`
	Text string `json:"text"`
}

// A Selection says which of a thread's newest items to read.
type Selection struct {
	// UserBytes is the room for the user's messages, and OtherBytes for the rest, which therefore cannot crowd those out.
	UserBytes, OtherBytes int
	// Keep, if set, chooses among the items, and Clean changes each text before it is cut.
	Keep  func(*spindlev1.Item) bool
	Clean func(string) string
}

// Read returns entries in the order of the log. It leaves out reasoning, summaries and what Spindle itself has told the model.
func Read(ctx context.Context, history History, key thread.Key, selection Selection) (entries []Entry, _ error) {
	read := 0
	for item, err := range history.RecentItems(ctx, key) {
		if err != nil {
			return nil, err
		}
		if read++; read > maxItemsRead || selection.UserBytes <= 0 && selection.OtherBytes <= 0 {
			break
		}
		if selection.Keep != nil && !selection.Keep(item) {
			continue
		}
		entry := entryOf(item)
		room, most := &selection.OtherBytes, maxOtherBytes
		if entry.From == User {
			room, most = &selection.UserBytes, maxUserBytes
		}
		if entry.Text == "" || *room <= 0 {
			continue
		}
		if selection.Clean != nil {
			entry.Text = selection.Clean(abridge(entry.Text, cleanedMargin*most))
		}
		entry.Text = abridge(entry.Text, min(most, *room))
		*room -= len(entry.Text) + entryOverhead
		entries = append(entries, entry)
	}
	slices.Reverse(entries)
	return entries, nil
}

func entryOf(item *spindlev1.Item) Entry {
	switch kind := item.GetKind().(type) {
	case *spindlev1.Item_UserMessage:
		entry := Entry{From: User, Text: extension.TextOf(kind.UserMessage)}
		if kind.UserMessage.GetAuthor() != "" {
			entry.From = "another_agent"
		}
		return entry
	case *spindlev1.Item_AgentMessage:
		return Entry{From: "agent", Text: kind.AgentMessage.GetText()}
	case *spindlev1.Item_ToolCall:
		return Entry{From: "tool_call", Tool: text.Head(toolname.Of(kind.ToolCall), entryOverhead), Text: kind.ToolCall.GetArguments()}
	case *spindlev1.Item_ToolResult:
		return Entry{From: "tool_result", Text: extension.TextOf(kind.ToolResult)}
	}
	return Entry{}
}

func abridge(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	return strings.Join([]string{text.Head(s, maxBytes/2), "[… left out …]", text.Tail(s, maxBytes/2)}, "\n")
}
