package library

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/skill"
	"github.com/spindle/spindle/internal/skill/search"
	metadatav1 "github.com/spindle/spindle/proto/spindle/metadata/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A Parcel is one of a set's folders in skill.Root.
type Parcel struct {
	Folder string
	// Files fetches them. Its errors are fit for the tenant to see.
	Files func(context.Context) ([]*spindlev1.SkillFile, error)
}

// Parcels returns the folders of a set's skills, and then of its plugins.
func (l *Library) Parcels(set *Set) (parcels []Parcel) {
	for _, each := range set.Skills {
		parcels = append(parcels, Parcel{skill.Folder(each), func(ctx context.Context) ([]*spindlev1.SkillFile, error) { return l.files(ctx, set, each) }})
	}
	for _, each := range set.Plugins {
		parcels = append(parcels, Parcel{path.Base(each.GetRoot()), func(ctx context.Context) ([]*spindlev1.SkillFile, error) { return l.pluginFiles(ctx, set, each) }})
	}
	return parcels
}

func (l *Library) pluginFiles(ctx context.Context, set *Set, of *spindlev1.Plugin) ([]*spindlev1.SkillFile, error) {
	whole, err := fetch(ctx, l, func(ctx context.Context) (*spindlev1.Plugin, error) {
		return l.store.GetPlugin(ctx, &metadatav1.GetPluginRequest{TenantId: set.tenant, PluginId: of.GetId()})
	})
	if err == nil && whole.GetSha256() != of.GetSha256() {
		return nil, errReplaced
	}
	return whole.GetFiles(), err
}

// Manifest returns the text of a skill in a set, or in one of its plugins. Its errors are fit for the tenant to see.
func (l *Library) Manifest(ctx context.Context, set *Set, of *spindlev1.Skill) ([]byte, error) {
	at := slices.IndexFunc(set.Plugins, func(p *spindlev1.Plugin) bool { return p.GetId() == of.GetPluginId() })
	if at < 0 {
		files, err := l.files(ctx, set, of)
		return skill.Find(files, search.Manifest).GetData(), err
	}
	files, err := l.pluginFiles(ctx, set, set.Plugins[at])
	return skill.Find(files, strings.TrimPrefix(of.GetPath(), set.Plugins[at].GetRoot()+"/")).GetData(), err
}
