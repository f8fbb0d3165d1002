// Package view renders the console's HTML, and does no I/O. Its templates escape all text, and have no inline script or style.
// An element with data-needs is shown only to that role: it is the API that enforces it.
package view

import (
	"embed"
	"fmt"
	"html/template"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/spindle/spindle/frontends/console/internal/markdown"
	"github.com/spindle/spindle/internal/enum"
	"github.com/spindle/spindle/internal/toolname"
	"github.com/spindle/spindle/internal/wording"
)

//go:embed templates
var files embed.FS

// templates are parsed on first use, since most runs of the binary show no page.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"ago": ago, "asks": wording.Asks, "changes": wording.Changes, "count": wording.Count, "dollars": wording.Dollars,
		"duration": wording.Duration, "enum": enum.Words, "form": wording.Form, "granted": wording.Granted, "markdown": markdown.Render,
		"title": wording.Title, "took": wording.Took, "toolname": toolname.Of, "verb": wording.Verb, "visible": wording.Visible, "join": strings.Join, "plural": wording.Plural,
		"buckets": bucketsOf, "fields": fieldsOf, "hunks": hunksOf, "files": filesOf, "output": outputOf, "pretty": pretty,
		"question": questionOf, "state": stateOf, "meters": metersOf, "parts": partsOf, "picture": pictureOf, "percent": percent, "capital": Capital,
	}).ParseFS(files, "templates/*.html"))
})

// Render returns a template's HTML.
func Render(name string, data any) (template.HTML, error) {
	var page strings.Builder
	if err := templates().ExecuteTemplate(&page, name, data); err != nil {
		return "", fmt.Errorf("render %s: %w", name, err)
	}
	return template.HTML(page.String()), nil //nolint:gosec // A template has made it.
}

// ago counts no seconds, so that a list that is polled seldom changes.
func ago(at time.Time) string {
	if time.Since(at) < time.Minute {
		return "just now"
	}
	return humanize.Time(at)
}

// percent is a share as an SVG length. Drawings place things by attributes, since the page may have no inline style.
func percent(part, whole int64) string {
	return fmt.Sprintf("%.3f%%", 100*min(float64(part)/float64(max(whole, 1)), 1))
}
