package api

import (
	"context"
	"fmt"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/features/attachments"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// storeParts puts the result of a client's tool in the form in which the log has it.
func (s *threadService) storeParts(ctx context.Context, key thread.Key, answer *spindlev1.Answer) error {
	size := 0
	for i, part := range answer.GetParts() {
		if size += len(part.GetText()); part.GetFile() != nil || part.GetSkill() != nil {
			return fault.Invalid(fmt.Sprintf("answer.parts[%d]", i), "a tool's result has only text and images")
		} else if size > maxInputTextBytes {
			return fault.Invalid("answer.parts", "their text is over %d MiB", maxInputTextBytes>>20)
		}
	}
	if len(answer.GetParts()) == 0 {
		return nil
	}
	if _, err := s.existing(ctx, key.ID.String()); err != nil {
		return err
	}
	return fault.Within("answer", attachments.Store(ctx, extension.Thread{Key: key, Blobs: s.Store.Blobs(key)}, answer.GetParts()))
}
