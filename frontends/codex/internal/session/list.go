package session

import (
	"cmp"
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/spindle/spindle/frontends/codex/internal/wire"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	defaultPageSize = 25
	maxPageSize     = 1000
	// maxListCalls bounds the search for threads that pass a filter. The client goes on from the cursor.
	maxListCalls = 40
)

func pageSize(paging wire.Paging) int32 {
	return int32(min(cmp.Or(paging.Limit, defaultPageSize), maxPageSize))
}

// oneOrMany is a string or a list of them.
type oneOrMany []string

func (o *oneOrMany) UnmarshalJSON(value []byte) error {
	if value[0] == '"' {
		value = slices.Concat([]byte("["), value, []byte("]"))
	}
	return json.Unmarshal(value, (*[]string)(o))
}

type listThreadsParams struct {
	wire.Paging
	SortKey    string `json:"sortKey"`
	SearchTerm string `json:"searchTerm"`
	Archived   bool   `json:"archived"`

	Cwd               oneOrMany `json:"cwd"`
	ModelProviders    []string  `json:"modelProviders"`
	SourceKinds       []string  `json:"sourceKinds"`
	IncludedThreadIDs []string  `json:"includedThreadIds"`
	ExcludedThreadIDs []string  `json:"excludedThreadIds"`

	AncestorThreadID string `json:"ancestorThreadId"`
	ParentThreadID   string `json:"parentThreadId"`

	// No thread of Spindle's has any of these.
	AttachedToThreadID wire.Given `json:"attachedToThreadId"`
	ProjectID          wire.Given `json:"projectId"`
	SectionID          wire.Given `json:"sectionId"`
	Originators        wire.Given `json:"originators"`
}

func (p *listThreadsParams) matchesNone() bool {
	onlySubAgents := len(p.SourceKinds) > 0 && !slices.ContainsFunc(p.SourceKinds, func(kind string) bool { return !strings.HasPrefix(kind, "subAgent") })
	return onlySubAgents && !p.inTree() || bool(p.AttachedToThreadID || p.ProjectID || p.SectionID || p.Originators)
}

// inTree reports whether it asks for sub-agents, which are listed only by the thread that they are below.
func (p *listThreadsParams) inTree() bool { return p.ParentThreadID != "" || p.AncestorThreadID != "" }

// matches applies the filters that the API lacks.
func (p *listThreadsParams) matches(thread wire.Thread) bool {
	allows := func(filter []string, value string) bool { return len(filter) == 0 || slices.Contains(filter, value) }
	inFolder := len(p.Cwd) == 0 || slices.ContainsFunc(p.Cwd, func(cwd string) bool { return path.Clean(cwd) == thread.Cwd })
	return inFolder && allows(p.ModelProviders, thread.ModelProvider) && allows(p.IncludedThreadIDs, thread.ID) && !slices.Contains(p.ExcludedThreadIDs, thread.ID)
}

func (x *exchange) listThreads(ctx context.Context, params *listThreadsParams) (any, error) {
	var page wire.Page[wire.Thread]
	if params.SortDirection == "asc" {
		return nil, refusal("Spindle lists threads newest first: leave out sortDirection")
	}
	if params.matchesNone() {
		return page, nil
	} else if params.inTree() {
		return x.listAgents(ctx, params)
	}
	request := &spindlev1.ListThreadsRequest{
		PageToken: params.Cursor, PageSize: pageSize(params.Paging), Search: params.SearchTerm,
		ByUpdateTime: params.SortKey == "updated_at" || params.SortKey == "recency_at",
	}
	if params.Archived {
		request.State = spindlev1.ThreadState_THREAD_STATE_ARCHIVED
	}
	for range maxListCalls {
		listed, err := x.api.Threads.ListThreads(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, thread := range listed.GetThreads() {
			// As in Codex, a thread in which nothing has happened is not listed: the terminal client starts one each time.
			if told := x.catalog.Thread(thread); thread.GetLastTurnId() != "" && params.matches(told) {
				page.Data = append(page.Data, told)
			}
		}
		page.NextCursor, request.PageToken = listed.GetNextPageToken(), listed.GetNextPageToken()
		if len(page.Data) > 0 || page.NextCursor == "" {
			break
		}
	}
	return page, nil
}
