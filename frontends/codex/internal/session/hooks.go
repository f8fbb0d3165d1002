package session

import (
	"cmp"
	"context"

	"github.com/spindle/spindle/frontends/codex/internal/translate"
	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

type listHooksParams struct {
	listExtensionsParams
	ThreadID string `json:"threadId"`
}

// listHooks has only the operator's and the tenant's for a folder that none of the connection's threads works in.
func (x *exchange) listHooks(ctx context.Context, params *listHooksParams) (any, error) {
	cwds, err := params.folders("hooks/list")
	if err != nil {
		return nil, err
	}
	var page wire.Page[wire.FolderHooks]
	for _, cwd := range cwds {
		around, _ := x.workspaceAround(cwd)
		listed, err := x.api.Hooks.ListHooks(ctx, &spindlev1.ListHooksRequest{ThreadId: cmp.Or(params.ThreadID, around.GetThreadId())})
		if err != nil {
			return nil, err
		}
		page.Data = append(page.Data, translate.Hooks(cmp.Or(cwd, "/"), listed))
	}
	return page, nil
}
