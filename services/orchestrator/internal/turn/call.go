package turn

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A callJournal is all that a running tool can do to the log. It implements extension.CallLog.
type callJournal struct {
	journal  Journal
	executor *sandbox.Thread
	callID   string
	// next is the identity of the call's next effect. Each question leads to a new one.
	next    *executorv1.Call
	reached []string // The ids of the questions put so far.
}

func (c *callJournal) Ask(ctx context.Context, question *spindlev1.Question) (answer *spindlev1.Answer, err error) {
	if err := c.journal.Commit(func(log *thread.Log) { log.Ask(c.callID, question) }); err != nil {
		return nil, err
	}
	c.next, c.reached = &executorv1.Call{Id: question.GetId()}, append(c.reached, question.GetId())
	err = c.journal.Await(ctx, func(log *thread.Log) bool {
		answer = log.Turn.Answers[question.GetId()]
		return answer != nil
	})
	return answer, err
}

func (c *callJournal) Unreached() (next *spindlev1.Question) {
	_ = c.journal.Read(func(log *thread.Log) { // After an error the call's context has ended.
		for _, question := range log.Turn.Asked {
			if next == nil && question.GetCallId() == c.callID && !slices.Contains(c.reached, question.GetId()) {
				next = proto.CloneOf(question)
			}
		}
	})
	return next
}

func (c *callJournal) Dispatch(ctx context.Context) (*executorv1.Call, error) {
	if c.next.GetIncarnation() != "" {
		return c.next, nil
	}
	current, err := c.executor.Incarnation(ctx)
	if err != nil {
		return nil, err
	}
	err = c.journal.Commit(func(log *thread.Log) { c.next.Incarnation = log.Dispatch(c.callID, c.next.GetId(), current) })
	return c.next, err
}
