package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A Tool is what the model is shown together with what then runs, so the two cannot disagree.
type Tool struct {
	Spec *samplerv1.Tool
	// Parallel says whether a call may run beside other parallel ones. Without it, each runs alone, in its turn.
	Parallel func(*spindlev1.ToolCall) bool
	// OnExecutor has each call addressed to an executor as it is logged, since it is likely to have an effect there.
	OnExecutor bool
	// ForUser marks a tool that only users call. The model is not shown it.
	ForUser bool
	// Deferred marks a tool that can be called, though the model is not shown it.
	Deferred bool
	// Direct marks a tool that a script cannot call, and that the model is therefore shown in every tool mode.
	Direct bool
	// Nests marks a tool whose calls only wait for those that they have put into the turn's Nest. The turn is parked if those are held up.
	Nests bool
	// Returns is the TypeScript type of what a script gets from it. The default is string.
	Returns string
	// Family stands for its name in metrics. A tool whose name a tenant chooses must have one.
	Family string
	// Run returns a result's parts and detail. The text of its error goes to the
	// model, and a *fault.Turn also fails the turn. After a takeover it is called
	// again for the same call, so any effect must be idempotent on the call's id.
	Run func(context.Context, Call) (*spindlev1.ToolResult, error)
}

// Always is the Parallel of a tool whose calls never conflict.
func Always(*spindlev1.ToolCall) bool { return true }

// A Call is a logged request to run a tool.
type Call struct {
	ID string
	*spindlev1.ToolCall
	CallLog
	// Preview takes output that followers should see before the result.
	Preview io.Writer
}

// Object returns the arguments of a tool that passes them on unread, if they are a JSON object.
func (c Call) Object() (string, error) {
	arguments := cmp.Or(strings.TrimSpace(c.GetArguments()), "{}")
	if !strings.HasPrefix(arguments, "{") || !json.Valid([]byte(arguments)) {
		return "", fmt.Errorf("bad arguments for %s: they must be a JSON object", c.GetName())
	}
	return arguments, nil
}

// A CallLog is a call's way to the log. A call that is run again after a takeover gets the same answers from it.
type CallLog interface {
	// Ask waits for the answer of an Approver or a person, for as long as the turn lasts.
	Ask(context.Context, *spindlev1.Question) (*spindlev1.Answer, error)
	// Wait returns once a wait, which must have its end time, has ended. A turn whose calls only ask or wait is parked: their
	// contexts end, and each is run again when one can go on. It then finds its waits as they were first logged.
	Wait(context.Context, *spindlev1.Wait) (*thread.Wake, error)
	// Unreached returns the next question that this call put under an earlier owner and has not put again, or nil.
	Unreached() *spindlev1.Question
	// Effect returns what the call may have an executor do next. It has one, and one more after each question.
	Effect() *sandbox.Effect
}

// ErrDeclined reports that a call was refused its approval.
var ErrDeclined = errors.New("declined, and not run")

// Accepted reports whether an answer is a yes.
func Accepted(answer *spindlev1.Answer) bool {
	return slices.Contains([]spindlev1.Decision{
		spindlev1.Decision_DECISION_ACCEPT, spindlev1.Decision_DECISION_ACCEPT_FOR_THREAD, spindlev1.Decision_DECISION_ACCEPT_PREFIX,
	}, answer.GetDecision())
}

// OwnEffect returns an effect that belongs to an extension rather than to a call, as the log has it under
// an id that every owner works out alike. `commit` makes each of its addresses durable.
func OwnEffect(log *thread.Log, id string, commit func(change func(*thread.Log)) error) *sandbox.Effect {
	address := log.AddressOf(id)
	return &sandbox.Effect{ID: id, Address: address, Sent: address != thread.Address{}, Log: func(to thread.Address) error {
		return commit(func(log *thread.Log) { log.Dispatch(id, id, to) })
	}}
}
