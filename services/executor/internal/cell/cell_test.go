package cell

import (
	"strings"
	"testing"

	"github.com/spindle/spindle/services/executor/internal/interpreter"
)

func TestOpenCallsAreSmallAndGoWithTheCell(t *testing.T) {
	largest := strings.Repeat("a", interpreter.MaxInputBytes)
	for how, end := range map[string]func(*Cell){
		"completed":  func(c *Cell) { _ = c.hear(interpreter.Message{Kind: interpreter.Completed}) },
		"terminated": func(c *Cell) { c.end(terminated, "") },
	} {
		c := &Cell{state: running, changed: make(chan struct{})}
		if err := c.hear(interpreter.Message{Kind: interpreter.Call, Number: 1, Text: largest}); err != nil {
			t.Fatal(err)
		}
		if err := c.hear(interpreter.Message{Kind: interpreter.Call, Number: 2, Text: largest + "a"}); err == nil || len(c.open) != 1 {
			t.Errorf("a call that is too large gave %v, and %d are open", err, len(c.open))
		}
		if end(c); len(c.open) > 0 {
			t.Errorf("a %s cell keeps its calls", how)
		}
	}
}
