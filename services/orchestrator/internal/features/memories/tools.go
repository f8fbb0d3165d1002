package memories

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/memory"
)

const (
	namespace, about = "memories", "What you have learnt in earlier threads. It may be stale."
	// maxConsidered is above the notes that any agent keeps.
	maxConsidered           = 5000
	maxListed, maxLineBytes = 50, 400
	maxSearchWords          = 16
)

type (
	listArgs struct{}
	readArgs struct {
		ID string `json:"id"`
	}
	searchArgs struct {
		Query string `json:"query" jsonschema:"Words that a line must all have, in any case."`
	}
	noteArgs struct {
		Note string `json:"note" jsonschema:"What to remember, so that it makes sense by itself."`
	}
)

type entry struct {
	ID    string `json:"id"`
	Date  string `json:"date"`
	Title string `json:"title"`
	// Text is a whole note or one of its lines.
	Text string `json:"text,omitempty"`
}

func entryOf(m *spindlev1.Memory, shown string) entry {
	return entry{ID: m.GetId(), Date: m.GetCreateTime().AsTime().Format(time.DateOnly), Title: m.GetTitle(), Text: shown}
}

// A reader is one turn's way to its agent's memories, and to no others.
type reader struct {
	shelf Shelf
	turn  *extension.Turn
}

func (f feature) tools() func(*extension.Turn) []extension.Tool {
	const entries = "{ id: string; date: string; title: string; text?: string }[]"
	var (
		list   = extension.NewFunction[listArgs]("list", "Lists your handbook, and your newest notes.").In(namespace, about)
		read   = extension.NewFunction[readArgs]("read", "Returns the handbook or a note.").In(namespace, about)
		search = extension.NewFunction[searchArgs]("search", "Finds lines in the handbook and in all notes.").In(namespace, about)
		add    = extension.NewFunction[noteArgs]("add_ad_hoc_note", "Notes something for later threads. Use it only when the user asks you to remember or to forget something.").In(namespace, about)
	)
	return func(turn *extension.Turn) (tools []extension.Tool) {
		chosen, r := settingsOf(turn), reader{f.shelf, turn}
		if chosen.GetDedicatedTools() && chosen.GetUseMemories() {
			tools = append(tools,
				extension.Tool{Spec: list.Plain(), Parallel: extension.Always, Returns: entries, Run: list.Bind(r.list)},
				extension.Tool{Spec: read.Plain(), Parallel: extension.Always, Run: read.Bind(r.read)},
				extension.Tool{Spec: search.Plain(), Parallel: extension.Always, Returns: entries, Run: search.Bind(r.search)})
		}
		if chosen.GetDedicatedTools() && chosen.GetGenerateMemories() && turn.SubAgent == nil {
			tools = append(tools, extension.Tool{Spec: add.Plain(), Run: add.Bind(r.add)})
		}
		return tools
	}
}

// all has the handbook first.
func (r reader) all(ctx context.Context, notes int32) ([]*spindlev1.Memory, error) {
	handbook, err := r.shelf.Memories(ctx, r.turn.Key.Tenant, memory.Filter{Agent: &r.turn.AgentName, Kind: memory.Handbook, Limit: 1})
	if err != nil {
		return nil, err
	}
	rest, err := r.shelf.Memories(ctx, r.turn.Key.Tenant, memory.Filter{Agent: &r.turn.AgentName, Kind: memory.Note, Limit: notes})
	return append(handbook, rest...), err
}

func (r reader) list(ctx context.Context, _ extension.Call, _ listArgs) (*spindlev1.ToolResult, error) {
	all, err := r.all(ctx, maxListed)
	entries := make([]entry, len(all))
	for i, m := range all {
		entries[i] = entryOf(m, "")
	}
	return extension.StructuredResult(entries), err
}

func (r reader) search(ctx context.Context, _ extension.Call, args searchArgs) (*spindlev1.ToolResult, error) {
	words := strings.Fields(strings.ToLower(args.Query))
	if len(words) == 0 || len(words) > maxSearchWords {
		return nil, fmt.Errorf("give 1 to %d words", maxSearchWords)
	}
	all, err := r.all(ctx, maxConsidered)
	entries := []entry{}
	for _, m := range all {
		for line := range strings.Lines(m.GetText()) {
			lower := strings.ToLower(line)
			if len(entries) < maxListed && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(lower, word) }) {
				entries = append(entries, entryOf(m, text.Head(strings.TrimSpace(line), maxLineBytes)))
			}
		}
	}
	return extension.StructuredResult(entries), err
}

func (r reader) read(ctx context.Context, _ extension.Call, args readArgs) (*spindlev1.ToolResult, error) {
	id, _ := uuid.Parse(args.ID) // What is no id names no memory.
	found, err := r.shelf.Memory(ctx, r.turn.Key.Tenant, id)
	if fault.Is(err, fault.KindNotFound) || err == nil && found.GetAgent() != r.turn.AgentName {
		return nil, errors.New("you have no memory with that id")
	} else if err != nil {
		return nil, err
	}
	return extension.TextResult(found.GetText()), r.shelf.TouchMemory(ctx, r.turn.Key.Tenant, id)
}

// add gives the note its call's id, so that a call that is run again adds no second.
func (r reader) add(ctx context.Context, call extension.Call, args noteArgs) (*spindlev1.ToolResult, error) {
	plan := planOf(r.turn)
	if plan == nil {
		return nil, errors.New("an ephemeral thread leaves no memories")
	} else if strings.TrimSpace(args.Note) == "" || len(args.Note) > maxBytes[memory.Note] {
		return nil, fmt.Errorf("a note must have 1 to %d bytes", maxBytes[memory.Note])
	}
	note := newMemory(uuid.MustParse(call.ID), memory.Note, "", args.Note)
	note.ThreadId = r.turn.Key.ID.String()
	return extension.TextResult("Noted."), r.shelf.AddNote(ctx, scopeOf(r.turn), plan, note)
}
