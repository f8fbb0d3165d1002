package turn

import (
	"context"

	"google.golang.org/protobuf/proto"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/model"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// enter passes the turn's gates. A turn that waits at one has read nothing of its project, and so holds no sandbox.
func (t *runner) enter(ctx context.Context, foundQueued bool) error {
	for _, gate := range t.Extensions.TurnGates {
		leave, err := gate(ctx, t.info)
		if err != nil {
			return err
		}
		t.exits = append(t.exits, leave)
	}
	if !foundQueued {
		return nil
	}
	return t.Journal.Commit(func(log *thread.Log) { log.AwaitShare(nil) })
}

// leave gives back all that gates have granted.
func (t *runner) leave() {
	t.returnPass()
	for _, exit := range t.exits {
		exit()
	}
}

// obtainPass waits until a step may make a request, and commits that together with whatever `also` adds.
func (t *runner) obtainPass(ctx context.Context, s *step, request model.Request, also func(*thread.Log)) error {
	request = t.asSent(s, request)
	pass, err := t.Extensions.RequestGate(ctx, t.info, extension.Request{
		Model: s.model, LikelyInput: t.room.estimate, ThreadLimits: s.threadLimits,
		MostInput: request.Prompt.MostTokens(t.storedSetup, proto.Size(request.Setup), len(request.OutputSchema)),
	})
	if err != nil {
		return err
	}
	t.pass = pass
	defer pass.Recorded()
	return t.Journal.Commit(func(log *thread.Log) {
		pass.Record(log)
		also(log)
		s.request.MaxOutputTokens = log.Turn.Spending.Reservation.GetMaxOutputTokens()
	})
}

// renewPass gets a step that has used its pass another.
func (t *runner) renewPass(ctx context.Context, s *step) error {
	if t.pass != nil {
		return nil
	}
	if err := t.Journal.Read(func(log *thread.Log) { s.threadLimits = log.Limits() }); err != nil {
		return err
	}
	return t.obtainPass(ctx, s, s.request, func(*thread.Log) {})
}

func (t *runner) returnPass() {
	if t.pass != nil {
		t.pass.Return()
		t.pass = nil
	}
}

// asSent returns a request for a step's prompt in the form that the step calls for.
func (t *runner) asSent(s *step, request model.Request) model.Request {
	if s.compaction == nil {
		return request
	}
	return request.ForCompaction(s.unread, s.remotely, t.info.Settings.GetCompactPrompt())
}

// send is the one way to a model. It uses up the pass.
func (t *runner) send(ctx context.Context, s *step, handle func([]*samplerv1.SampleEvent) error) error {
	defer t.returnPass()
	ctx, span := t.traceRequest(ctx, s)
	defer span.End()
	return t.Sampler.Sample(ctx, t.asSent(s, s.request), func(events []*samplerv1.SampleEvent) error {
		last := events[len(events)-1]
		if span.arrived(last); last.GetCompleted() != nil || last.GetFailed() != nil {
			t.pass.Settle(last)
		}
		return handle(events)
	})
}
