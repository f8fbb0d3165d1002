package extension

import (
	"context"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// An Interceptor stands around every call, whoever made it and whatever its tool's source. It may refuse the
// call, change its arguments, or change its result. The tool's policy, approval and effect all lie within next.
// Like a tool's Run, it is called again after a takeover, and must then decide as it did before.
type Interceptor func(ctx context.Context, turn *Turn, tool Tool, call Call, next func(context.Context, Call) (*spindlev1.ToolResult, error)) (*spindlev1.ToolResult, error)

// An Approver may answer a request for approval in a person's place. It sees only those that would reach one:
// none that the policy refuses, or that has been approved for the thread.
type Approver struct {
	// Name completes "approved by".
	Name string
	// Decide returns nil to leave the question to the next. An error fails the call, and so never approves.
	Decide func(context.Context, *Turn, Call, *spindlev1.Question) (*spindlev1.Answer, error)
}

// A Nest runs the calls that a script makes. They take the same path as the model's, with the tools of the
// newest step, and may go on while the model is sampled. A compaction, and the turn's completion, wait for them.
type Nest interface {
	// Start logs and starts calls of one parent, which come in the order of their numbers. One that is in the log
	// is not started again, and is returned if it has had its result. Start waits while the turn takes no new calls.
	Start(ctx context.Context, calls ...*spindlev1.ToolCall) (over []*spindlev1.ToolCall, _ error)
	// Expect says that a script may make calls until done is called. Meanwhile no wait of the model's parks the turn.
	Expect() (done func())
	// AwaitAnswers returns once none of a parent's calls waits for a person, and reports whether one did.
	AwaitAnswers(ctx context.Context, parentID string) (waited bool, _ error)
	// Close returns once all of a parent's calls have their results, and starts no more. With abort, it ends those that are running.
	Close(ctx context.Context, parentID string, abort bool) error
}
