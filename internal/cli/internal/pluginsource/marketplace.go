package pluginsource

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/config/tomlfile"
	"github.com/spindle/spindle/internal/plugin"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// marketplaceFiles are where one may be. The first that is there counts.
var marketplaceFiles = []string{
	".agents/plugins/marketplace.json", ".agents/plugins/api_marketplace.json", ".claude-plugin/marketplace.json", ".cursor-plugin/marketplace.json",
}

// ErrNoMarketplace is the error of a source that has no list of plugins.
var ErrNoMarketplace = errors.New("it has no marketplace, such as " + marketplaceFiles[0])

// A Marketplace lists plugins, and says where each is.
type Marketplace struct {
	Name    string  `json:"name"`
	Entries []Entry `json:"plugins"`
	from    *Source
}

// An Entry is a plugin on offer.
type Entry struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Category    string          `json:"category"`
	Source      json.RawMessage `json:"source"`
	Policy      struct {
		Installation string `json:"installation"`
	} `json:"policy"`
}

// A place is an entry's source.
type place struct {
	Kind string `json:"source"`
	URL  string `json:"url"`
	Path string `json:"path"`
	Ref  string `json:"ref"`
	Sha  string `json:"sha"`
}

// ByDefault reports whether whoever takes the marketplace is to have the plugin.
func (e Entry) ByDefault() bool { return e.Policy.Installation == "INSTALLED_BY_DEFAULT" }

// Available says why the plugin cannot be installed, if it cannot.
func (e Entry) Available() error {
	_, err := e.place()
	return err
}

func (e Entry) place() (p place, _ error) {
	if json.Unmarshal(e.Source, &p.Path) == nil {
		p.Kind = "local"
	} else if err := plugin.Decode("its source", e.Source, &p); err != nil {
		return p, err
	}
	switch {
	case e.Policy.Installation == "NOT_AVAILABLE":
		return p, errors.New("its marketplace says that it is not available")
	case !slices.Contains([]string{"local", "url", "git-subdir"}, p.Kind):
		return p, fmt.Errorf("its source is of the kind %.64q, and only local, url and git-subdir are fetched", p.Kind)
	}
	return p, nil
}

// Marketplace returns the one in the folder. It is of use until the source is closed.
func (s *Source) Marketplace() (*Marketplace, error) {
	for _, name := range marketplaceFiles {
		data, err := s.read(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		m := &Marketplace{from: s}
		content, _ := text.FromFile(data)
		if _, err := tomlfile.ParseJSON(name, data); err != nil {
			return nil, err
		} else if err := plugin.Decode(name, []byte(content), m); err != nil {
			return nil, err
		}
		m.Name = strings.TrimSpace(m.Name)
		if err := plugin.CheckName(m.Name, name); err != nil {
			return nil, err
		}
		return m, nil
	}
	return nil, ErrNoMarketplace
}

func (s *Source) read(name string) ([]byte, error) {
	found, err := s.find(name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(found)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, tomlfile.MaxBytes+1))
}

// Plugin returns the request that installs the entry of a name.
func (m *Marketplace) Plugin(ctx context.Context, name string) (*spindlev1.InstallPluginRequest, error) {
	at := slices.IndexFunc(m.Entries, func(e Entry) bool { return e.Name == name || e.Name+"@"+m.Name == name })
	if at < 0 {
		return nil, fmt.Errorf("the marketplace %s does not list it", m.Name)
	}
	from, err := m.open(ctx, m.Entries[at])
	if err != nil {
		return nil, err
	}
	defer from.Close()
	request, err := from.Plugin()
	note := m.from.note
	request.DefaultName, request.Source = m.Entries[at].Name, &spindlev1.PluginSource{
		Location: note.GetLocation(), Ref: note.GetRef(), Path: note.GetPath(), Commit: from.note.GetCommit(), Marketplace: m.Name,
	}
	return request, err
}

func (m *Marketplace) open(ctx context.Context, e Entry) (*Source, error) {
	p, err := e.place()
	if err != nil {
		return nil, err
	}
	if p.Kind == "local" {
		within := &Source{note: m.from.note, home: m.from.home}
		if within.dir, err = m.from.find(p.Path); m.from.checkout == "" { // The rest of somebody's own folder may be private.
			within.home = within.dir
		}
		return within, err
	}
	if !gitAddress.MatchString(p.URL) {
		return nil, fmt.Errorf("its url, %.256q, is not that of a git repository", p.URL)
	}
	isLocal := !gitAddress.MatchString(m.from.note.GetLocation()) || strings.HasPrefix(m.from.note.GetLocation(), "file://")
	fetched, err := open(ctx, &spindlev1.PluginSource{Location: p.URL, Ref: cmp.Or(p.Sha, p.Ref), Path: p.Path}, isLocal)
	if err == nil && p.Sha != "" && !strings.EqualFold(p.Sha, fetched.note.GetCommit()) {
		return nil, errors.Join(fmt.Errorf("its marketplace names the commit %s, but git gave %s", p.Sha, fetched.note.GetCommit()), fetched.Close())
	}
	return fetched, err
}
