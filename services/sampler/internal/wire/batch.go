package wire

import (
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Batch gathers the events of one SampleResponse, and merges neighbouring deltas.
type Batch struct {
	events []*samplerv1.SampleEvent
	// delta is the last event, if that is a delta, and text is what it will hold.
	delta *samplerv1.TextDelta
	text  []byte
	// output has all the response's whole items, and calls has those that are calls.
	output   []*samplerv1.Item
	calls    map[[4]string]bool
	repeated bool
}

// Delta adds a piece of an item's text.
func (b *Batch) Delta(index int32, kind spindlev1.DeltaKind, text string) {
	if b.delta == nil || b.delta.GetIndex() != index || b.delta.GetKind() != kind {
		delta := &samplerv1.TextDelta{Index: index, Kind: kind}
		b.add(&samplerv1.SampleEvent{Kind: &samplerv1.SampleEvent_Delta{Delta: delta}})
		b.delta = delta
	}
	b.text = append(b.text, text...)
}

// Added announces an item.
func (b *Batch) Added(index int32, item *samplerv1.Item) {
	b.add(&samplerv1.SampleEvent{Kind: &samplerv1.SampleEvent_ItemAdded{ItemAdded: &samplerv1.ItemAdded{Index: index, Item: item}}})
}

// Output returns the whole items so far, taken or not.
func (b *Batch) Output() []*samplerv1.Item { return b.output }

// Repeated reports whether Output lacks a call that the response had twice.
func (b *Batch) Repeated() bool { return b.repeated }

// Done adds a whole item, unless it is an exact repeat of a call.
func (b *Batch) Done(index int32, item *samplerv1.Item) {
	if call := item.GetToolCall(); call != nil {
		key := [4]string{call.GetCallId(), call.GetNamespace(), call.GetName(), call.GetArguments()}
		if b.calls[key] {
			b.repeated = true
			return
		} else if b.calls == nil {
			b.calls = map[[4]string]bool{}
		}
		b.calls[key] = true
	}
	b.output = append(b.output, item)
	b.add(&samplerv1.SampleEvent{Kind: &samplerv1.SampleEvent_ItemDone{ItemDone: &samplerv1.ItemDone{Index: index, Item: item}}})
}

// Complete adds the last event of a response that succeeded.
func (b *Batch) Complete(completed *samplerv1.Completed) {
	b.add(&samplerv1.SampleEvent{Kind: &samplerv1.SampleEvent_Completed{Completed: completed}})
}

// Fail adds the last event of a response that did not.
func (b *Batch) Fail(failure *samplerv1.Failure) {
	b.add(&samplerv1.SampleEvent{Kind: &samplerv1.SampleEvent_Failed{Failed: failure}})
}

func (b *Batch) add(event *samplerv1.SampleEvent) {
	b.closeDelta()
	b.events = append(b.events, event)
}

func (b *Batch) closeDelta() {
	if b.delta != nil {
		b.delta.Text = string(b.text)
		b.delta, b.text = nil, b.text[:0]
	}
}

// Take empties the batch. It returns nil if there was nothing in it.
func (b *Batch) Take() *samplerv1.SampleResponse {
	if len(b.events) == 0 {
		return nil
	}
	b.closeDelta()
	response := &samplerv1.SampleResponse{Events: b.events}
	b.events = nil
	return response
}
