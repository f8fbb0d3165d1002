package terminal

import (
	"bufio"
	"fmt"
	"strings"
	"time"
)

const eraseLine = "\r\x1b[K"

// A page is the only way to the output, and makes all that it is given harmless.
// It sets blocks apart by an empty line, and may keep a passing status below them.
type page struct {
	out  *bufio.Writer
	look Look

	// block names what was written last.
	block     string
	midLine   bool
	hasStatus bool
}

// A span is text in one style.
type span struct {
	style Style
	text  string
}

// enter goes on with a block, or starts it anew and reports true if another came between.
func (p *page) enter(block string) bool {
	if p.block == block {
		return false
	}
	p.endLine()
	if p.block != "" {
		p.write(Plain, "\n")
	}
	p.block = block
	return true
}

// line writes a whole line.
func (p *page) line(spans ...span) {
	p.endLine()
	for _, s := range spans {
		p.write(s.style, s.text)
	}
	p.write(Plain, "\n")
}

func (p *page) endLine() {
	if p.midLine {
		p.write(Plain, "\n")
	}
}

func (p *page) write(style Style, text string) {
	if text == "" {
		return
	}
	p.clearStatus()
	p.emit(p.look.Paint(style, text))
	p.midLine = !strings.HasSuffix(text, "\n")
}

// emit leaves errors to the buffer, which keeps the first for Flush.
func (p *page) emit(raw string) { _, _ = p.out.WriteString(raw) }

// status shows what is being waited for, until the next write.
func (p *page) status(activity string, waited time.Duration) {
	if !p.look.Colour || p.midLine {
		return
	}
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	status := fmt.Sprintf("%c %s %ds", frames[int(waited/TickInterval)%len(frames)], activity, int(waited.Seconds()))
	if len(status) < p.look.Width {
		p.emit(eraseLine + p.look.Paint(Dim, status))
		p.hasStatus = true
	}
}

func (p *page) clearStatus() {
	if p.hasStatus {
		p.emit(eraseLine)
		p.hasStatus = false
	}
}
