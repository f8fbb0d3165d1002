package turn

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// A callJournal is all that a running tool can do to the log. It implements extension.CallLog.
type callJournal struct {
	journal Journal
	callID  string
	// turn and call are what its tool runs with, and approvers are given the same.
	turn      *extension.Turn
	call      extension.Call
	approvers []extension.Approver
	// began is when this run of it did, or else a wait of an earlier run.
	began time.Time
	// effect is the call's next. Each question leads to a new one.
	effect  *sandbox.Effect
	reached []string // The ids of the questions put so far.
	waits   int      // How many it has begun.

	// patience is how long a question waits for its answer. Zero is for as long as the turn lasts.
	patience time.Duration
	// parkAfter is how long a question keeps its turn up.
	parkAfter time.Duration

	// These are for the turn's goroutine to read.
	started atomic.Bool
	heldUp  atomic.Pointer[holdup]
}

func (p *callPath) newCallJournal(info *extension.Turn, call openCall) *callJournal {
	c := &callJournal{
		journal: p.journal, callID: call.item.GetId(), turn: info, approvers: p.hooks.Approvers,
		patience: time.Duration(info.Settings.GetLimits().GetApprovalTimeoutSeconds()) * time.Second, parkAfter: p.parkAfter,
	}
	c.nextEffect(c.callID, call.address, call.inherited)
	return c
}

func (c *callJournal) nextEffect(id string, address thread.Address, inherited bool) {
	c.effect = &sandbox.Effect{
		ID: id, Address: address, Sent: inherited && address != thread.Address{},
		Log: func(to thread.Address) error {
			return c.journal.Commit(func(log *thread.Log) { log.Dispatch(c.callID, id, to) })
		},
	}
}

func (c *callJournal) Effect() *sandbox.Effect { return c.effect }

func (c *callJournal) Ask(ctx context.Context, question *spindlev1.Question) (answer *spindlev1.Answer, err error) {
	decision, err := c.consult(ctx, question)
	if err != nil {
		return nil, err
	}
	if c.patience > 0 {
		question.ExpireTime = timestamppb.New(time.Now().Add(c.patience))
	}
	err = c.journal.Commit(func(log *thread.Log) {
		if log.Ask(c.callID, question); decision != nil {
			log.Decide(question, decision)
		}
		c.nextEffect(question.GetId(), log.AddressOf(question.GetId()), true)
	})
	if err != nil {
		return nil, err
	}
	c.reached = append(c.reached, question.GetId())
	c.heldUp.Store(&holdup{id: question.GetId(), parkAt: time.Now().Add(c.parkAfter)})
	defer c.heldUp.Store(nil)
	err = c.journal.Await(ctx, func(log *thread.Log) bool {
		answer = log.Turn.Answers[question.GetId()]
		return answer != nil
	})
	return answer, err
}

// consult returns the first approver's decision, if the question is one that a person would otherwise be asked to approve.
func (c *callJournal) consult(ctx context.Context, question *spindlev1.Question) (*spindlev1.Answer, error) {
	var isNew bool
	if err := c.journal.Read(func(log *thread.Log) { isNew = log.Identify(c.callID, question) }); err != nil || !isNew || !thread.IsApproval(question) {
		return nil, err
	}
	for _, approver := range c.approvers {
		if decision, err := approver.Decide(ctx, c.turn, c.call, question); err != nil || decision != nil {
			question.DecidedBy = approver.Name
			return decision, err
		}
	}
	return nil, nil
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

// withdraw takes back the address of an abandoned call that was never sent, so that the next owner may send it anywhere.
func (c *callJournal) withdraw(log *thread.Log) {
	if !c.effect.Sent && c.effect.Address != (thread.Address{}) {
		log.Dispatch(c.callID, c.effect.ID, thread.Address{})
	}
}
