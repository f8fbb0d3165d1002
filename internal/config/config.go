// Package config reads config.toml, whose format is Codex's.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/config/tomlfile"
)

const (
	// DefaultModel is used unless the file names another, or selects a scripted provider.
	DefaultModel = "gpt-5.5"
	// ScriptedModel is the default model of a scripted provider.
	ScriptedModel = "scripted"

	// OpenAI is the built-in provider that is selected by default.
	OpenAI = "openai"
	// Scripted is the built-in provider that echoes its input.
	Scripted = "scripted"

	// maxNamedKeys bounds the keys that one warning lists from an ignored table.
	maxNamedKeys = 8
)

// A File is a configuration with its defaults filled in.
type File struct {
	Model string
	// ModelProvider is a key of Providers.
	ModelProvider string
	// ModelReasoningEffort is empty for the model's default.
	ModelReasoningEffort string
	// Providers has the built-in providers and the file's usable ones.
	Providers map[string]Provider
}

// Load reads a config.toml, or returns the defaults if path is empty. It warns
// of each key that Spindle does not act on. OPENAI_BASE_URL is read here.
func Load(path string) (file File, warnings []string, err error) {
	doc, err := open(path)
	if err != nil {
		return File{}, nil, err
	}
	l := loader{doc: doc, dir: filepath.Dir(path), selected: cmp.Or(doc.Text("model_provider"), OpenAI)}
	file = l.file()
	if err := cmp.Or(doc.Err(), l.useBaseURLVariable(file)); err != nil {
		return File{}, nil, err
	}
	return file, l.warnings, nil
}

func open(path string) (*tomlfile.Document, error) {
	if path == "" {
		return tomlfile.Parse("", strings.NewReader(""))
	}
	return tomlfile.Open(path)
}

// CheckKey says which variable to set if the selected provider's key is missing.
func (f File) CheckKey(getenv func(string) string) error {
	_, err := f.Providers[f.ModelProvider].Key(f.ModelProvider, getenv)
	return err
}

type loader struct {
	doc      *tomlfile.Document
	dir      string
	selected string
	warnings []string
}

func (l *loader) file() File {
	file := File{
		Model:                l.doc.Text("model"),
		ModelProvider:        l.selected,
		ModelReasoningEffort: l.doc.Text("model_reasoning_effort"),
		Providers:            l.providers(),
	}
	provider, ok := file.Providers[l.selected]
	if !ok {
		l.doc.Fail("model_provider", "is %q, which is not defined: add it under [model_providers], or choose one of %q",
			l.selected, slices.Sorted(maps.Keys(file.Providers)))
	}
	if provider.WireAPI == WireScripted {
		file.Model = cmp.Or(file.Model, ScriptedModel)
	}
	file.Model = cmp.Or(file.Model, DefaultModel)
	l.warnOfUnread(l.doc.Table)
	return file
}

// useBaseURLVariable applies OPENAI_BASE_URL, unless the file gave an address itself.
func (l *loader) useBaseURLVariable(file File) error {
	address := strings.TrimSpace(os.Getenv("OPENAI_BASE_URL"))
	provider := file.Providers[OpenAI]
	inFile := l.doc.Has("openai_base_url") || l.doc.Table.Table("model_providers").Table(OpenAI).Has("base_url")
	if address == "" || inFile || provider.BaseURL == "" {
		return nil
	}
	if isHTTPURL(address) {
		provider.BaseURL = address
		file.Providers[OpenAI] = provider
		return nil
	}
	problem := "OPENAI_BASE_URL " + wantURL
	if l.selected == OpenAI {
		return errors.New(problem)
	}
	delete(file.Providers, OpenAI)
	l.warnings = append(l.warnings, problem+leftOut)
	return nil
}

func (l *loader) warnOfUnread(table tomlfile.Table) {
	for _, key := range table.Unread() {
		warning := table.Remark(key, "is ignored: Spindle does not act on it")
		inside := table.Inside(key)
		if more := len(inside) - maxNamedKeys; more > 0 {
			inside = append(inside[:maxNamedKeys], fmt.Sprintf("and %d more", more))
		}
		if len(inside) > 0 {
			warning += " (" + strings.Join(inside, ", ") + ")"
		}
		l.warnings = append(l.warnings, warning)
	}
}
