// Package config reads config.toml, whose format is Codex's.
package config

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/config/settingsfile"
	"github.com/spindle/spindle/internal/config/tomlfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	// DefaultModel is used unless the file names another, or the provider's format has its own.
	DefaultModel = "gpt-6.3-astra"
	// DirectModel is the newest of its maker's that is shown its tools directly, and not through Code Mode.
	DirectModel = "gpt-5.5"
	// DefaultClaudeModel is the default model of Anthropic's Messages API.
	DefaultClaudeModel = "claude-opus-5-5"
	// ScriptedModel is the default model of a scripted provider.
	ScriptedModel = "scripted"

	// maxNamedKeys bounds the keys that one warning lists from an ignored table.
	maxNamedKeys = 8
)

// A File is a configuration with its defaults filled in.
type File struct {
	// Model may choose a provider of its own: see Resolve.
	Model string
	// ModelProvider is a key of Providers.
	ModelProvider string
	// Policy has the settings, profiles and requirements as the file gives them, with no defaults.
	Policy *spindlev1.Policy
	// Providers has the built-in providers and the file's usable ones.
	Providers map[string]Provider
	// SearXNG is the address of the one that answers all searches of the web, if there is one.
	SearXNG string
}

// Load reads a config.toml, or returns the defaults if path is empty. It warns
// of each key that Spindle does not act on. The variables that move built-in
// providers, such as OPENAI_BASE_URL, are read here.
func Load(path string) (file File, warnings []string, err error) {
	doc, err := open(path)
	if err != nil {
		return File{}, nil, err
	}
	return Read(doc, path)
}

// LoadAbsent returns the defaults for a config.toml that is not there, with the rule files that would be beside it.
func LoadAbsent(path string) (file File, warnings []string, err error) {
	doc, err := open("")
	if err != nil {
		return File{}, nil, err
	}
	return Read(doc, path)
}

// Read is Load for a document that has been parsed. The files that go with it are looked for beside path, unless that is empty.
func Read(doc *tomlfile.Document, path string) (file File, warnings []string, err error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return File{}, nil, err
	}
	l := loader{doc: doc, path: path, dir: dir}
	l.selected = cmp.Or(doc.Text("model_provider"), l.defaultProvider())
	if file = l.file(); path != "" {
		l.addRuleFiles(file.Policy.GetSettings())
		warnings, err := settingsfile.AddHooksFile(file.Policy.GetSettings(), filepath.Join(dir, settingsfile.HooksFileName))
		l.warnings, l.err = append(l.warnings, warnings...), cmp.Or(l.err, err)
	}
	if err := cmp.Or(l.err, doc.Err()); err != nil {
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

// Choose returns the file with the provider and the model that serve these
// choices. An empty one stands for the file's own.
func (f File) Choose(provider, model string) File {
	f.ModelProvider, f.Model = Resolve(f.Providers, cmp.Or(provider, f.ModelProvider), cmp.Or(model, f.Model))
	return f
}

// CheckKey says what to do if the key for the file's model cannot be had.
func (f File) CheckKey(getenv func(string) string) error {
	id, _ := Resolve(f.Providers, f.ModelProvider, f.Model)
	_, err := f.Providers[id].Key(context.Background(), id, getenv)
	return err
}

type loader struct {
	doc       *tomlfile.Document
	path, dir string
	selected  string
	warnings  []string
	// err is a mistake that need not be in the file.
	err error
}

// defaultProvider is OpenAI, unless there is no sign of it and Anthropic's key is set.
func (l *loader) defaultProvider() string {
	isSet := func(variable string) bool { return strings.TrimSpace(os.Getenv(variable)) != "" }
	openAI := builtIns[OpenAI]
	if isSet(openAI.EnvKey) || l.doc.Has("openai_base_url") || l.providerTables().Has(OpenAI) || !isSet(builtIns[Anthropic].EnvKey) {
		return OpenAI
	}
	return Anthropic
}

func (l *loader) file() File {
	reader := settingsfile.Reader{Dir: l.dir}
	file := File{
		Model:         l.doc.Text("model"),
		ModelProvider: l.selected,
		Policy:        reader.Policy(l.doc.Table),
		Providers:     l.providers(),
		SearXNG:       readURL(l.doc.Table, "searxng_url"),
	}
	if l.path != "" {
		l.err = cmp.Or(l.err, reader.AddRoleFiles(file.Policy.GetSettings(), filepath.Join(l.dir, "agents")))
	}
	provider, ok := file.Providers[l.selected]
	if !ok {
		l.doc.Fail("model_provider", "is %q, which is not defined: add it under [model_providers], or choose one of %q",
			l.selected, slices.Sorted(maps.Keys(file.Providers)))
	}
	usual := map[string]string{WireScripted: ScriptedModel, WireMessages: DefaultClaudeModel}
	file.Model = cmp.Or(file.Model, usual[provider.WireAPI], DefaultModel)
	if profile := file.Policy.GetSettings().GetProfile(); profile != "" && file.Policy.GetProfiles()[profile] == nil {
		l.doc.Fail("profile", "is %q, which is not defined: add it under [profiles]", profile)
	}
	l.warnOfUnread(l.doc.Table)
	l.warnings = append(l.warnings, reader.Ignored()...)
	return file
}

// addRuleFiles adds those of the folder "rules" beside the file.
func (l *loader) addRuleFiles(to *spindlev1.Settings) {
	dir := filepath.Join(l.dir, "rules")
	paths, err := settingsfile.RuleFiles(dir)
	var warnings []string
	if err == nil {
		warnings, err = settingsfile.AddRuleFiles(to, paths...)
	}
	if l.warnings = append(l.warnings, warnings...); err != nil {
		l.err = cmp.Or(l.err, fmt.Errorf("in %s: %w", dir, err))
	}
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
