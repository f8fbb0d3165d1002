package turn

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
	"github.com/spindle/spindle/services/orchestrator/internal/timing"
)

// A response turns one attempt's stream into events.
type response struct {
	*runner
	step        *step
	number      int32
	endSampling func()
	// unfinished holds the id and first start time of each item that has begun, by its index.
	unfinished map[int32]*spindlev1.Item
	failure    *samplerv1.Failure
	// warnings are the sampler's doubts about the response.
	warnings []string
}

// attempt streams one response into the log, and starts each call as soon as it is committed.
func (t *runner) attempt(ctx context.Context, s *step, number int32) (*samplerv1.Failure, error) {
	if err := t.renewPass(ctx, s); err != nil {
		return nil, err
	}
	r := &response{runner: t, step: s, number: number, endSampling: t.clock.Begin(timing.Sampling), unfinished: map[int32]*spindlev1.Item{}}
	defer r.endSampling()
	err := t.send(ctx, s, func(events []*samplerv1.SampleEvent) error { return r.handle(ctx, events) })
	return r.failure, err
}

// handle spends at most one commit on all that has arrived together.
func (r *response) handle(ctx context.Context, arrived []*samplerv1.SampleEvent) error {
	if err := r.storeImages(ctx, arrived); err != nil {
		return err
	}
	var events []*spindlev1.Event
	for _, sampled := range arrived {
		if countsAsToken(sampled) {
			r.clock.FirstToken()
		}
		if event := r.translate(sampled); event != nil {
			events = append(events, event)
		}
	}
	firstStored := slices.IndexFunc(events, func(event *spindlev1.Event) bool { return event.GetDelta() == nil })
	if firstStored < 0 {
		firstStored = len(events)
	}
	if firstStored > 0 {
		r.Journal.Deltas(events[:firstStored]...)
	}
	if firstStored == len(events) {
		return nil
	}
	return r.commit(ctx, events[firstStored:])
}

func (r *response) commit(ctx context.Context, events []*spindlev1.Event) error {
	var calls []openCall
	for _, event := range events {
		if item := event.GetItemCompleted(); item.GetToolCall() != nil {
			tool, address := r.path.address(r.step.tools, item.GetToolCall())
			calls = append(calls, openCall{item: item, tool: tool, address: address})
		}
	}
	// An answer with no tools before it can share the commit of the turn's end, since no diff comes between them.
	onlyAnswer := r.step.number == 1 && len(calls) == 0 && r.calls.idle() && events[len(events)-1].GetStepCompleted() != nil
	err := r.write(onlyAnswer, func(log *thread.Log) {
		for _, event := range events {
			log.Add(event)
		}
		log.WarnOnce(r.warnings...)
	})
	if err != nil {
		return err
	}
	for _, call := range calls {
		r.dispatch(ctx, call)
	}
	if slices.ContainsFunc(events, func(event *spindlev1.Event) bool { return event.GetItemCompleted().GetAgentMessage() != nil }) {
		r.clock.FirstMessage()
	}
	return nil
}

// translate returns the event for the log or for followers, if there is one.
func (r *response) translate(sampled *samplerv1.SampleEvent) *spindlev1.Event {
	event := &spindlev1.Event{Time: timestamppb.Now(), TurnId: r.info.ID}
	switch kind := sampled.GetKind().(type) {
	case *samplerv1.SampleEvent_ItemAdded:
		r.begun(kind.ItemAdded.GetIndex(), event.GetTime())
	case *samplerv1.SampleEvent_Delta:
		item := r.begun(kind.Delta.GetIndex(), event.GetTime())
		if text := kind.Delta.GetText(); text != "" {
			event.Kind = &spindlev1.Event_Delta{Delta: &spindlev1.Delta{ItemId: item.GetId(), Kind: kind.Delta.GetKind(), Attempt: r.number, Text: text}}
		}
	case *samplerv1.SampleEvent_ItemDone:
		event.Kind = &spindlev1.Event_ItemCompleted{ItemCompleted: r.finished(kind.ItemDone, event.GetTime())}
	case *samplerv1.SampleEvent_Completed:
		r.endSampling()
		r.room.answered(r.step.model, kind.Completed.GetUsage())
		if warning := kind.Completed.GetWarning(); warning != "" {
			r.warnings = append(r.warnings, warning)
		}
		event.Kind = &spindlev1.Event_StepCompleted{StepCompleted: &spindlev1.StepCompleted{
			Step: r.step.number, Usage: kind.Completed.GetUsage(), Continues: kind.Completed.GetContinues(), Profile: r.clock.Snapshot(),
		}}
	case *samplerv1.SampleEvent_Failed:
		r.endSampling()
		if r.failure = kind.Failed; r.failure.GetUsage() != nil {
			event.Kind = &spindlev1.Event_UsageReported{UsageReported: r.failure.GetUsage()}
		}
	}
	if event.GetKind() == nil {
		return nil
	}
	return event
}

func (r *response) begun(index int32, now *timestamppb.Timestamp) *spindlev1.Item {
	if r.unfinished[index] == nil {
		r.unfinished[index] = &spindlev1.Item{Id: thread.NewID().String(), TurnId: r.info.ID, StartTime: now}
	}
	return r.unfinished[index]
}

func (r *response) finished(done *samplerv1.ItemDone, now *timestamppb.Timestamp) *spindlev1.Item {
	if r.unfinished[done.GetIndex()] == nil {
		r.Logger.Warn("the model finished an item that it had not begun, so its start time is its end time")
	}
	item := r.begun(done.GetIndex(), now)
	delete(r.unfinished, done.GetIndex())
	item.EndTime = now
	switch kind := done.GetItem().GetKind().(type) {
	case *samplerv1.Item_Reasoning:
		item.Kind = &spindlev1.Item_Reasoning{Reasoning: kind.Reasoning}
	case *samplerv1.Item_ToolCall:
		item.Kind = &spindlev1.Item_ToolCall{ToolCall: &spindlev1.ToolCall{
			Namespace: kind.ToolCall.GetNamespace(), Name: kind.ToolCall.GetName(), Arguments: kind.ToolCall.GetArguments(),
			Freeform: kind.ToolCall.GetFreeform(), ProviderCallId: kind.ToolCall.GetCallId(),
		}}
	default:
		message := done.GetItem().GetMessage()
		item.Kind = &spindlev1.Item_AgentMessage{AgentMessage: &spindlev1.AgentMessage{
			Text: textOf(message), Phase: message.GetPhase(), Images: imagesOf(message), Sources: message.GetSources(),
		}}
	}
	return item
}

func textOf(message *samplerv1.Message) string {
	texts := make([]string, len(message.GetContent()))
	for i, content := range message.GetContent() {
		texts[i] = content.GetText()
	}
	return strings.Join(texts, "")
}

// countsAsToken reports whether an event shows that the model has begun to produce something.
func countsAsToken(event *samplerv1.SampleEvent) bool {
	item := event.GetItemAdded().GetItem()
	if done := event.GetItemDone(); done != nil {
		item = done.GetItem()
	}
	hasText := func(texts []string) bool { return slices.ContainsFunc(texts, func(s string) bool { return s != "" }) }
	return event.GetDelta() != nil || item.GetToolCall() != nil || textOf(item.GetMessage()) != "" ||
		hasText(item.GetReasoning().GetSummary()) || hasText(item.GetReasoning().GetContent())
}
