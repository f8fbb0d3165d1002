package terminal

import "strings"

// A prose is a message or a reasoning summary, written as it arrives.
type prose struct {
	id    string
	style Style
	heard strings.Builder
	// breaks are held back until text follows, so that none end the block.
	breaks int
}

func (d *prose) add(p *page, text string) {
	d.heard.WriteString(text)
	for line := range strings.Lines(strings.ReplaceAll(text, "\r", "")) {
		words, broken := strings.CutSuffix(line, "\n")
		if words != "" {
			if !p.enter(d.id) {
				p.write(Plain, strings.Repeat("\n", d.breaks))
			}
			p.write(d.style, words)
			d.breaks = 0
		}
		if broken {
			d.breaks++
		}
	}
}

// complete writes what the deltas left out.
func (d *prose) complete(p *page, whole string) {
	if rest, ok := strings.CutPrefix(whole, d.heard.String()); ok {
		d.add(p, rest)
	}
	if p.block == d.id {
		p.endLine()
	}
}
