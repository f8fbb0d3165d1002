package terminal

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxHeldBytes bounds the output that waits behind a question. A call's result makes up for what is dropped.
const maxHeldBytes = 4 << 20

// An Asker gets a turn's questions answered, one at a time. The view is still meanwhile.
type Asker interface {
	// Ask is given the turn's settings too. It returns soon after ctx ends, and its answer is then ignored.
	Ask(context.Context, *spindlev1.Question, *spindlev1.Settings) *spindlev1.Answer
	// Moot is told why the last question's answer is not, or was not, needed.
	Moot(why string)
}

// A desk passes a watch's events to its view, and holds them back while a question is open.
type desk struct {
	*Watch
	settings  *spindlev1.Settings
	crew      *crew
	held      []arrival
	heldBytes int
	// stopping means that the turn is about to withdraw its questions.
	stopping bool
	ended    *spindlev1.Turn

	// These three are nil unless a question is open.
	open    *spindlev1.Question
	answers chan *spindlev1.Answer
	abandon context.CancelFunc
	// asking is the sub-agent whose question that is, if any.
	asking string
}

func (d *desk) receive(next arrival) {
	event := next.event
	if delta := event.GetDelta(); delta != nil && d.open != nil {
		if d.heldBytes += len(delta.GetText()); d.heldBytes > maxHeldBytes {
			return
		}
	}
	d.held = append(d.held, next)
	if d.open == nil || !settles(event, d.open) {
		return
	}
	d.dismiss()
	switch event.GetQuestionAnswered().GetAnswer().GetDecision() {
	case spindlev1.Decision_DECISION_WITHDRAWN:
		d.Asker.Moot("The question was withdrawn.")
	case spindlev1.Decision_DECISION_EXPIRED:
		d.Asker.Moot("The question has expired.")
	default:
		d.Asker.Moot("The question was answered elsewhere.")
	}
}

func settles(event *spindlev1.Event, question *spindlev1.Question) bool {
	return event.GetQuestionAnswered().GetQuestionId() == question.GetId()
}

// advance shows events, up to the next question that wants an answer.
func (d *desk) advance(ctx context.Context) error {
	for d.open == nil && d.ended == nil && len(d.held) > 0 {
		event, agentID := d.held[0].event, d.held[0].agentID
		d.held, d.heldBytes, d.asking = d.held[1:], 0, agentID
		if agentID == "" {
			if err := d.show(ctx, event); err != nil {
				return err
			}
		}
		switch kind := event.GetKind().(type) {
		case *spindlev1.Event_TurnConfigured:
			d.settings = kind.TurnConfigured.GetSettings()
		case *spindlev1.Event_TurnEnded:
			d.ended, d.After = kind.TurnEnded, event.GetSeq()
		case *spindlev1.Event_QuestionAsked:
			if err := d.ask(ctx, kind.QuestionAsked); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *desk) ask(ctx context.Context, question *spindlev1.Question) error {
	settled := slices.ContainsFunc(d.held, func(later arrival) bool { return settles(later.event, question) })
	if settled || question.GetDecidedBy() != "" || d.stopping || d.Asker == nil || question.GetClientTool() != nil { // That is for the program that has the tool.
		return nil
	}
	if err := d.View.Settle(); err != nil {
		return err
	}
	ctx, abandon := context.WithCancel(ctx)
	answers, settings := make(chan *spindlev1.Answer, 1), d.settings
	d.open, d.answers, d.abandon = question, answers, abandon
	go func() {
		defer close(answers)
		answers <- d.Asker.Ask(ctx, question, settings)
	}()
	return nil
}

// dismiss closes the open question, if any, and waits until the asker has let go of the terminal.
func (d *desk) dismiss() {
	if d.open != nil {
		d.abandon()
		<-d.answers
		d.open, d.answers, d.abandon = nil, nil, nil
	}
}

func (d *desk) answer(ctx context.Context, answer *spindlev1.Answer) error {
	request := &spindlev1.AnswerQuestionRequest{ThreadId: cmp.Or(d.asking, d.ThreadID), QuestionId: d.open.GetId(), Answer: answer}
	d.dismiss()
	_, err := d.Client.Threads.AnswerQuestion(ctx, request)
	stop := answer.GetDecision() == spindlev1.Decision_DECISION_CANCEL
	if status.Code(err) == codes.FailedPrecondition {
		d.Asker.Moot("The answer came too late: the question was answered elsewhere, or withdrawn.")
	} else if err != nil {
		return err
	}
	if stop {
		return d.interrupt(ctx)
	}
	return nil
}

func (d *desk) interrupt(ctx context.Context) error {
	d.dismiss()
	d.stopping = true
	_, err := d.Client.Threads.InterruptTurn(ctx, &spindlev1.InterruptTurnRequest{ThreadId: d.ThreadID, TurnId: d.TurnID})
	return cmp.Or(err, d.crew.stop(ctx))
}
