// Package markdown renders a model's or a user's Markdown as HTML that loads nothing and runs nothing.
package markdown

import (
	"bytes"
	"errors"
	"html/template"
	"io"
	"net/url"
	"strings"
	"sync"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/renderer"
	"github.com/yuin/goldmark/v2/renderer/html"
)

// Some Markdown costs far more than its length: nesting is quadratic, a table's short rows are filled up,
// and a link's definition is repeated at each use. Past these limits it is shown as plain text.
const (
	MaxSourceBytes = 64 << 10
	maxMarginBytes = 200
	maxTableCells  = 50_000
	maxHTMLBytes   = 1 << 20
)

var errTooLarge = errors.New("the HTML is too large")

var engine = sync.OnceValues(func() (parser.Parser, html.Renderer) {
	return parser.New(parser.WithExtensions(extension.NewGFMParser())), html.New(html.WithHardWraps(), html.WithExtensions(
		extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
		extension.NewStrikethroughHTMLRenderer(), extension.NewTaskListItemHTMLRenderer(), harmless{},
	))
})

// Render shows raw HTML as text and an image as a link. A link leads only to a web page or a mail address.
func Render(source string) template.HTML {
	var out boundedBuffer
	if isTame(source) {
		parse, render := engine()
		if render.RenderStringSource(&out, source, parse.ParseStringSource(source)) == nil {
			return template.HTML(out.buffer.String()) //nolint:gosec // All of the source is escaped: see harmless.
		}
	}
	return template.HTML(`<p class="plain">` + template.HTMLEscapeString(source) + "</p>") //nolint:gosec // It is escaped.
}

func isTame(source string) bool {
	if len(source) > MaxSourceBytes {
		return false
	}
	columns, cells := 0, 0
	for line := range strings.Lines(source) {
		if strings.TrimSpace(line) == "" {
			columns = 0 // It ends any table.
		}
		columns = max(columns, strings.Count(line, "|"))
		words := strings.TrimLeft(line, " \t>-+*.)0123456789")
		if cells += columns; cells > maxTableCells || len(line)-len(words) > maxMarginBytes {
			return false
		}
	}
	return true
}

type boundedBuffer struct{ buffer bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.buffer.Len()+len(data) > maxHTMLBytes {
		return 0, errTooLarge
	}
	return b.buffer.Write(data)
}

// harmless takes the place of the renderers of all that has an address, or is HTML.
type harmless struct{}

func (harmless) RendererOptions(*html.Config) []html.Option {
	link, raw := html.NodeRendererFunc(renderLink), html.NodeRendererFunc(renderRaw)
	return []html.Option{html.WithNodeRenderers(map[ast.NodeKind]html.NodeRenderer{
		ast.KindLink: link, ast.KindAutoLink: link, ast.KindImage: link, ast.KindRawHTML: raw, ast.KindHTMLBlock: raw,
	})}
}

func renderLink(w io.Writer, source []byte, node ast.Node, entering bool, _ renderer.Context) (ast.WalkStatus, error) {
	var address, label string
	switch node := node.(type) {
	case *ast.Link:
		address = node.Destination.Value(source)
	case *ast.AutoLink:
		address, label = node.Destination.Value(source), node.Label.Value(source)
	case *ast.Image:
		address, label = node.Destination.Value(source), "[image] "
	}
	tag := "</a>"
	if escaped := template.HTMLEscapeString(address); entering && leadsOut(address) {
		tag = `<a href="` + escaped + `" title="` + escaped + `" target="_blank" rel="noopener noreferrer">` + template.HTMLEscapeString(label)
	} else if entering {
		tag = `<a title="` + escaped + `">` + template.HTMLEscapeString(label)
	}
	_, err := io.WriteString(w, tag)
	return ast.WalkContinue, err
}

// leadsOut is false of a relative address too, which a model means as a file, and a browser would take as the console's.
func leadsOut(address string) bool {
	u, err := url.Parse(address)
	return err == nil && ((u.Scheme == "http" || u.Scheme == "https") && u.Host != "" || u.Scheme == "mailto")
}

func renderRaw(w io.Writer, source []byte, node ast.Node, entering bool, _ renderer.Context) (ast.WalkStatus, error) {
	if !entering {
		return ast.WalkContinue, nil
	}
	var raw strings.Builder
	before, after := "", ""
	switch node := node.(type) {
	case *ast.RawHTML:
		_, _ = node.Value.WriteTo(&raw, source) // It writes to memory.
	case *ast.HTMLBlock:
		_, _ = node.Value.WriteTo(&raw, source)
		before, after = `<p class="plain">`, "</p>"
	}
	_, err := io.WriteString(w, before+template.HTMLEscapeString(raw.String())+after)
	return ast.WalkSkipChildren, err
}
