// Package manual reads the project's Markdown, for the tests that hold it to the product and the tool that writes a part of it.
package manual

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
)

// A Page is what can be checked of a Markdown file.
type Page struct {
	Path   string
	Blocks []Block
	// Spans has the code within its sentences and tables.
	Spans []string
	// Links has the destinations of its links and images.
	Links   []string
	Anchors Anchors
}

// ReadAll returns the pages of a checkout: those at its root, the manual's and the examples'.
func ReadAll(root string) (pages []*Page, _ error) {
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		names, _ := fs.Glob(os.DirFS(root), pattern) // The patterns are valid.
		for _, name := range names {
			page, err := Read(filepath.Join(root, name))
			if err != nil {
				return nil, err
			}
			pages = append(pages, page)
		}
	}
	return pages, nil
}

// Read parses a file as GitHub does.
func Read(path string) (*Page, error) {
	source, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	page := &Page{Path: path}
	root := parser.New(parser.WithExtensions(extension.NewGFMParser())).ParseStringSource(string(source))
	return page, ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.CodeSpan:
			page.Spans = append(page.Spans, textOf(node, source))
		case *ast.Link:
			page.Links = append(page.Links, node.Destination.Value(source))
		case *ast.Image:
			page.Links = append(page.Links, node.Destination.Value(source))
		case *ast.CodeBlock:
			language, _ := node.Language(source)
			place := fmt.Sprintf("%s:%d", path, 1+bytes.Count(source[:max(node.Pos(), 0)], []byte("\n")))
			page.Blocks = append(page.Blocks, Block{Language: language, Text: node.Value.Str(source), Place: place, note: commentBefore(node, source)})
		case *ast.Heading:
			page.Anchors.Add(textOf(node, source))
		}
		return ast.WalkContinue, nil
	})
}

// In returns the blocks in one language.
func (p *Page) In(language string) []Block {
	return slices.DeleteFunc(slices.Clone(p.Blocks), func(b Block) bool { return b.Language != language })
}

func textOf(node ast.Node, source []byte) (text string) {
	switch node := node.(type) {
	case *ast.Text:
		return node.Value.Value(source)
	case *ast.CodeSpan:
		return node.Value.Value(source)
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		text += textOf(child, source)
	}
	return text
}

func commentBefore(node ast.Node, source []byte) string {
	html, is := node.PreviousSibling().(*ast.HTMLBlock)
	if !is {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimSpace(html.Value.Str(source)), "<!-- "), " -->")
}
