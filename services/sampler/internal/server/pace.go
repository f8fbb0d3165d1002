package server

import (
	"sync"
	"time"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
)

// A pacer sends a response's events in order. It holds back only what adds to a text whose last piece it has just
// sent, until its beat or anything else comes. So a text's first piece and a response's end never wait.
type pacer struct {
	send func(*samplerv1.SampleResponse) error
	beat *beat

	mu sync.Mutex
	// last is the last event that was sent, if that is a delta, and due is when more of its text may follow.
	last  *samplerv1.TextDelta
	due   time.Time
	held  []byte
	timer *time.Timer
	err   error
}

func (p *pacer) pass(response *samplerv1.SampleResponse) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	events := response.GetEvents()
	if len(events) == 0 {
		return p.err
	}
	if next := events[0].GetDelta(); p.last != nil && next != nil && next.GetIndex() == p.last.GetIndex() && next.GetKind() == p.last.GetKind() {
		waiting := len(p.held) > 0
		p.held, events = append(p.held, next.GetText()...), events[1:]
		if wait := time.Until(p.due); len(events) == 0 && wait > 0 {
			if !waiting {
				p.timer = time.AfterFunc(wait, p.release)
			}
			return p.err
		}
	}
	p.sendHeldAnd(events)
	return p.err
}

// release sends what is held. Once it has returned, nothing is sent but by pass.
func (p *pacer) release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sendHeldAnd(nil)
}

func (p *pacer) sendHeldAnd(events []*samplerv1.SampleEvent) {
	if len(p.held) > 0 {
		delta := &samplerv1.TextDelta{Index: p.last.GetIndex(), Kind: p.last.GetKind(), Text: string(p.held)}
		events, p.held = append([]*samplerv1.SampleEvent{{Kind: &samplerv1.SampleEvent_Delta{Delta: delta}}}, events...), p.held[:0]
	}
	if p.timer != nil {
		p.timer.Stop()
	}
	if len(events) > 0 && p.err == nil {
		p.last, p.due = events[len(events)-1].GetDelta(), p.beat.after(time.Now())
		p.err = p.send(&samplerv1.SampleResponse{Events: events})
	}
}
