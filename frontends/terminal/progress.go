package terminal

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
)

const (
	progressCells = 20
	// A log gets a line now and then, where a terminal has one that is redrawn.
	progressInterval, progressLogInterval = 100 * time.Millisecond, 10 * time.Second
)

// A Stage is how far some work has come. Done and Total are bytes, and zero if they are not known.
type Stage struct {
	Doing       string
	Done, Total int64
}

// ShowProgress shows the stage, which it asks for from another goroutine, until it is stopped.
// Work that ends at once shows nothing, and nothing is left on a terminal.
func ShowProgress(out io.Writer, look Look, stage func() Stage) (stop func()) {
	interval, format, erase := progressLogInterval, "%s\n", ""
	if look.Width > 0 {
		interval, format, erase = progressInterval, "\r%s\x1b[K", "\r\x1b[K"
	}
	began, stopped := time.Now(), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		for ticks, leftover := time.Tick(interval), ""; ; leftover = erase {
			select {
			case <-ticks:
				_, _ = fmt.Fprintf(out, format, look.Paint(Dim, stage().line(time.Since(began), look.Width))) // The work goes on unseen.
			case <-stopped:
				_, _ = io.WriteString(out, leftover)
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		drawing.Wait()
	})
}

// line fits within a width that is not zero, since a line that wraps cannot be redrawn.
func (s Stage) line(elapsed time.Duration, width int) string {
	line := fmt.Sprintf("%4s  %s", elapsed.Truncate(time.Second), Harmless(text.OneLine(s.Doing)))
	if s.Total > 0 {
		full := int(min(s.Done, s.Total) * progressCells / s.Total)
		line += fmt.Sprintf("  [%s%s]  %s of %s", strings.Repeat("#", full), strings.Repeat(".", progressCells-full),
			wording.Size(min(s.Done, s.Total)), wording.Size(s.Total))
	} else if s.Done > 0 {
		line += "  " + wording.Size(s.Done)
	}
	if width > 0 {
		return text.Head(line, width-1)
	}
	return line
}
