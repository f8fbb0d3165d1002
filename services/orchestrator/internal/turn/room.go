package turn

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/prompt"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	reasonUserRequested  = spindlev1.CompactionReason_COMPACTION_REASON_USER_REQUESTED
	reasonContextLimit   = spindlev1.CompactionReason_COMPACTION_REASON_CONTEXT_LIMIT
	reasonDownshift      = spindlev1.CompactionReason_COMPACTION_REASON_MODEL_DOWNSHIFT
	reasonOverflow       = spindlev1.CompactionReason_COMPACTION_REASON_OVERFLOW
	reasonProviderSwitch = spindlev1.CompactionReason_COMPACTION_REASON_PROVIDER_SWITCH

	// maxKeptUserBytes is the most of the user's latest messages that a compaction keeps word for word.
	maxKeptUserBytes = 80_000
	// maxFruitless is how many compactions in a row may leave the next request too long.
	maxFruitless = 3
	// summaryTokens is about the most that a summary takes.
	summaryTokens = 8000
)

// room is what a turn has learnt of how much its model takes.
type room struct {
	// overflow is set from a request's refusal as too long until the compaction that answers it.
	overflow *samplerv1.Failure
	// window is the provider's own word on its size, and refused the estimate of the last request that was too long.
	window, refused int64
	// fruitless counts the compactions since the turn last got further, and owed the requests
	// that must fit below the limit before it counts as having done so.
	fruitless, owed int
	// unreadable is whether the history begins with a summary that no model at hand can read.
	unreadable bool
	// estimate is the size that the newest request was thought to have.
	estimate int64
}

func isOverflow(failure *samplerv1.Failure) bool {
	return failure.GetError().GetCode() == spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW
}

func (r *room) limit(model *samplerv1.Model) int64 {
	if r.window > 0 {
		return min(model.GetAutoCompactTokens(), r.window*4/5)
	}
	return model.GetAutoCompactTokens()
}

// answered takes note of a request that the provider has taken.
func (r *room) answered(model *samplerv1.Model, usage *spindlev1.Usage) {
	if cmp.Or(usage.GetInputTokens(), r.estimate) < r.limit(model) {
		if r.owed--; r.owed <= 0 {
			r.fruitless = 0
		}
	}
}

// forSummary returns how many tokens a request for a summary may have, so that the answer fits too.
func (r *room) forSummary(model *samplerv1.Model, own bool) int64 {
	window := model.GetContextWindow()
	if known := cmp.Or(r.window, r.refused); own && known > 0 {
		window = min(window, known)
	}
	return window - min(summaryTokens, window/10)
}

// planCompaction returns the compaction that must come before a step with these additions, or nil.
func (t *runner) planCompaction(state *thread.State, tools toolbox, addedTokens int64) (*spindlev1.Compaction, error) {
	model, r := t.info.Model, &t.room
	r.estimate = state.Projection.ContextUse(setupTokens(model, tools)) + addedTokens
	var reason spindlev1.CompactionReason
	switch {
	case r.overflow != nil:
		reason, r.window, r.refused = reasonOverflow, r.overflow.GetContextWindow(), r.estimate
	case !r.unreadable && state.Prompt().ForeignSummary(model.GetOrigin()):
		reason = reasonProviderSwitch
	case r.estimate < r.limit(model) || !state.Projection.Compactable():
		return nil, nil
	case !proto.Equal(state.Model, nameOf(model)) && state.Model != nil && r.fruitless == 0:
		reason = reasonDownshift
	default:
		reason = reasonContextLimit
	}
	if r.fruitless == maxFruitless {
		return nil, r.futility(model)
	}
	plan := t.compactionFor(reason)
	if r.overflow != nil {
		plan.KeptUserBytes = min(plan.GetKeptUserBytes(), r.estimate*prompt.BytesPerToken/4)
	}
	plan.KeptUserBytes >>= r.fruitless
	r.overflow, r.fruitless = nil, r.fruitless+1
	return plan, nil
}

// compactionFor lets the user's own words have up to a quarter of the room.
func (t *runner) compactionFor(reason spindlev1.CompactionReason) *spindlev1.Compaction {
	kept := min(maxKeptUserBytes, t.room.limit(t.info.Model)*prompt.BytesPerToken/4)
	return &spindlev1.Compaction{Reason: reason, TokensBefore: t.room.estimate, KeptUserBytes: kept}
}

func (r *room) futility(model *samplerv1.Model) error {
	finding := fmt.Sprintf("the context still has %d tokens, and its limit is %d", r.estimate, r.limit(model))
	if r.overflow != nil {
		finding = "the provider still says: " + r.overflow.GetError().GetMessage()
	}
	return fault.FailTurn(spindlev1.ErrorCode_ERROR_CODE_CONTEXT_OVERFLOW,
		"%d compactions in a row have made no room: %s. Shorten the instructions, or choose a model with a larger context window", maxFruitless, finding)
}

func setupTokens(model *samplerv1.Model, tools toolbox) int64 {
	size := len(model.GetInstructions())
	for _, tool := range tools {
		size += proto.Size(tool.Spec)
	}
	return prompt.TextTokens(size)
}
