package codemode

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/features/attachments"
	"github.com/spindle/spindle/services/orchestrator/internal/features/shell"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// What the model is told of a lost script's calls.
const (
	maxListedCalls = 20
	maxListedBytes = 300
)

// report words what was collected, in the lines that models are trained on. For a lost script it also returns the error that says so.
func (w *watch) report(ctx context.Context, collected *executorv1.CollectCellResponse) (*spindlev1.ToolResult, error) {
	status := "Script " + strings.ToLower(strings.TrimPrefix(collected.GetState().String(), "SCRIPT_STATE_"))
	if collected.GetState() == running {
		status = fmt.Sprintf("Script running with cell ID %d", w.script.GetCellId())
	}
	output := shell.Abridged(collected)
	if err := w.saveStore(ctx, collected.GetStored()); err != nil {
		output += fmt.Sprintf("[What it stored was not kept: %v.]\n", err)
	}
	var images []*spindlev1.Part
	for _, given := range collected.GetImages() {
		given.OriginalDetail = given.GetOriginalDetail() && w.turn.Model.GetAcceptsOriginalImageDetail()
		if image, err := attachments.StoreImage(ctx, w.turn.Blobs, given); err != nil {
			output += fmt.Sprintf("[An image was left out: %v.]\n", err)
		} else {
			images = append(images, extension.ImagePart(image))
		}
	}
	if collected.GetState() == lost {
		return &spindlev1.ToolResult{}, sandbox.UnknownOutcome(errors.New(w.obituary(ctx, collected.GetError(), output)))
	}
	if collected.GetError() != "" {
		output += "Script error:\n" + collected.GetError()
	}
	return extension.TextResult(fmt.Sprintf("%s\nWall time %.1f seconds\nOutput:\n%s", status, time.Since(w.began).Seconds(), output), images...), nil
}

// obituary tells the model how far a lost script had got. It has seen none of the calls, and must not repeat them blindly.
func (w *watch) obituary(ctx context.Context, why, output string) string {
	lines := []string{strings.TrimSpace("the script was lost before it ended. " + why)}
	switch calls, err := w.callsInTurn(ctx); {
	case err != nil:
		lines = append(lines, "Its calls cannot be listed.")
	case len(calls) == 0:
		lines = append(lines, "It made no call in this turn.")
	default:
		last := calls[max(0, len(calls)-maxListedCalls):]
		lines = slices.Concat(lines, []string{fmt.Sprintf("It made %d calls in this turn, of which these are the last %d:", len(calls), len(last))}, last)
	}
	if output != "" {
		lines = append(lines, "Its output:", output)
	}
	return strings.Join(lines, "\n")
}

func (w *watch) callsInTurn(ctx context.Context) (lines []string, _ error) {
	var after, through int64
	if err := w.turn.Journal.Commit(func(log *thread.Log) { after, through = log.Turn.StartSeq, log.LastSeq() }); err != nil {
		return nil, err
	}
	brief := func(said string) string { return text.OneLine(text.Head(said, maxListedBytes)) }
	places := map[string]int{}
	err := w.history.Scan(ctx, w.turn.Key, after, through, func(event *spindlev1.Event) {
		item := event.GetItemCompleted()
		if call := item.GetToolCall(); call.GetParentCallId() == w.script.GetCallId() {
			places[item.GetId()], lines = len(lines), append(lines, "- "+toolname.Of(call)+" "+brief(call.GetArguments()))
		} else if i, ours := places[item.GetToolResult().GetCallId()]; ours {
			lines[i] += " => " + brief(extension.TextOf(item.GetToolResult()))
		}
	})
	return lines, err
}
