package main

import (
	"bytes"
	"net/http"
	"time"
)

// A pace is how a real model writes an answer.
type pace struct {
	// first is the time to the first delta, and gap that between two.
	first, gap time.Duration
	deltas     int
}

func (p pace) length() time.Duration { return p.first + time.Duration(p.deltas)*p.gap }

// stream sends each of a reply's deltas when it is due, in a write of its own.
func (s *script) stream(w http.ResponseWriter, reply []byte) {
	began, sent := time.Now(), 0
	for event := range bytes.SplitAfterSeq(reply, []byte("\n\n")) {
		if _, err := w.Write(event); err != nil {
			return
		}
		if !bytes.Contains(event, []byte("output_text.delta")) {
			continue
		}
		time.Sleep(time.Until(began.Add(s.pace.first + time.Duration(sent)*s.pace.gap)))
		if sent++; sent == 1 {
			s.thought.Store(int64(time.Since(began)))
		}
		_ = http.NewResponseController(w).Flush() // The next write fails too.
	}
}
