package session

import (
	"cmp"
	"context"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func (x *exchange) listSkills(ctx context.Context, params *listExtensionsParams) (any, error) {
	cwds, err := params.folders("skills/list")
	if err != nil {
		return nil, err
	}
	var page wire.Page[wire.FolderSkills]
	for _, cwd := range cwds {
		listed, err := x.skillsIn(ctx, cwd)
		if err != nil {
			return nil, err
		}
		page.Data = append(page.Data, listed)
	}
	return page, nil
}

// skillsIn has only the tenant's skills for a folder that none of the connection's threads works in.
// The client is then told to ask again when it has opened a thread.
func (x *exchange) skillsIn(ctx context.Context, cwd string) (wire.FolderSkills, error) {
	x.skillsListed.Store(true) // Before the search, so that a thread that opens meanwhile is not missed.
	around, _ := x.workspaceAround(cwd)
	if around == nil {
		listed, err := x.api.Skills.ListSkills(ctx, &spindlev1.ListSkillsRequest{})
		return translate.Skills(cmp.Or(cwd, "/"), listed.GetSkills(), nil), err
	}
	listed, err := x.api.Skills.ListThreadSkills(ctx, &spindlev1.ListThreadSkillsRequest{ThreadId: around.GetThreadId(), Cwd: cwd})
	return translate.Skills(cmp.Or(cwd, "/"), listed.GetSkills(), listed.GetProblems()), err
}

// outdateSkills tells a client that has listed skills that a thread which it has just opened may have others.
func (x *exchange) outdateSkills() {
	if x.skillsListed.Swap(false) {
		x.after.Notify("skills/changed", wire.Empty{})
	}
}
