package threads

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/threadfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/attachments"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// maxHistoryBytes bounds what one commit writes. Blobs are stored before it.
const maxHistoryBytes = 64 << 20

// checkHistory refuses what it can before anything is made.
func checkHistory(history *spindlev1.History) error {
	if history == nil {
		return nil
	}
	if proto.Size(&spindlev1.History{Turns: history.GetTurns()}) > maxHistoryBytes {
		return fault.Invalid("turns", "they may have %d MiB together", maxHistoryBytes>>20)
	}
	if err := thread.CheckPast(history.GetTurns()); err != nil {
		return err
	}
	for _, name := range threadfile.BlobsOf(history.GetTurns()) {
		if data, has := history.GetBlobs()[name]; !has || thread.NewBlob(data).SHA256 != name {
			return fault.Invalid("blobs", "it lacks the bytes whose SHA-256 is %.64q", name)
		}
	}
	return nil
}

// storeHistory keeps the blobs of a history that has been checked, and returns its turns.
// Their images and files pass the same checks as those of an input.
func storeHistory(ctx context.Context, into extension.Thread, history *spindlev1.History) ([]*spindlev1.PastTurn, error) {
	if history == nil {
		return nil, nil
	}
	turns := proto.CloneOf(&spindlev1.History{Turns: history.GetTurns()}).GetTurns()
	for _, name := range threadfile.BlobsOf(turns) {
		if _, err := into.Blobs.Put(ctx, history.GetBlobs()[name]); err != nil {
			return nil, err
		}
	}
	for i, past := range turns {
		for j, item := range past.GetItems() {
			parts := slices.Concat(item.GetUserMessage().GetParts(), item.GetToolResult().GetParts())
			for _, part := range parts {
				if attached := cmp.Or(part.GetImage(), part.GetFile()); attached != nil {
					attached.Data = history.GetBlobs()[attached.GetSha256()]
				}
			}
			if err := attachments.Store(ctx, into, parts); err != nil {
				return nil, fault.Within(fmt.Sprintf("history.turns[%d].items[%d]", i, j), err)
			}
		}
	}
	return turns, nil
}
