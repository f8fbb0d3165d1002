package main

import (
	"fmt"
	"strings"
)

// A page is Markdown that is being written.
type page struct{ strings.Builder }

func newPage(title, source string) *page {
	p := new(page)
	fmt.Fprintf(p, "<!-- Written by `make generate`. To change it, change %s. -->\n", source)
	p.paragraph("# " + title)
	return p
}

func (p *page) paragraph(text string) {
	if text != "" {
		p.WriteString("\n" + text + "\n")
	}
}

func (p *page) block(language, text string) { p.paragraph("```" + language + "\n" + text + "\n```") }

// table writes nothing if there are no rows.
func (p *page) table(rows [][]string, headings ...string) {
	if len(rows) == 0 {
		return
	}
	p.paragraph("| " + strings.Join(headings, " | ") + " |\n" + strings.Repeat("|---", len(headings)) + "|")
	for _, row := range rows {
		for _, cell := range row {
			p.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
		}
		p.WriteString("|\n")
	}
}

func code(text string) string { return "`" + text + "`" }

var markup = strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "[", `\[`, "~", `\~`, "$", `\$`)

// prose returns plain text as one line of Markdown, in which only `code` has a meaning.
func prose(text string) string {
	parts := strings.Split(strings.Join(strings.Fields(text), " "), "`")
	for i := 0; i < len(parts); i += 2 {
		parts[i] = markup.Replace(parts[i])
	}
	return strings.Join(parts, "`")
}
