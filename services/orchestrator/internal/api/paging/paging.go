// Package paging reads which page of a list is asked for, and cuts it.
package paging

import (
	"cmp"
	"strconv"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const defaultPageSize = 50

// ErrToken refuses a token that no answer has had.
var ErrToken = fault.Invalid("page_token", "it must be the next_page_token of an earlier answer")

// A Request asks for a page.
type Request interface {
	GetPageSize() int32
	GetPageToken() string
}

// Size returns the most entries that a page may have.
func Size(request Request) int32 { return cmp.Or(request.GetPageSize(), defaultPageSize) }

// ID reads a token that is the last entry's id. The first page has `start` in its place.
func ID(request Request, start uuid.UUID) (uuid.UUID, error) {
	if request.GetPageToken() == "" {
		return start, nil
	}
	last, err := uuid.Parse(request.GetPageToken())
	if err != nil {
		return start, ErrToken
	}
	return last, nil
}

// InLog reads the paging of a list that is in the order of the log.
func InLog(request Request, newestFirst bool) (store.Page, error) {
	cursor, err := strconv.ParseUint(cmp.Or(request.GetPageToken(), "0"), 10, 62)
	if err != nil {
		return store.Page{}, ErrToken
	}
	return store.Page{Cursor: int64(cursor), Size: Size(request), NewestFirst: newestFirst}, nil
}

// LogToken returns the token for the cursor of such a list.
func LogToken(cursor int64) string {
	if cursor == 0 {
		return ""
	}
	return strconv.FormatInt(cursor, 10)
}

// Cut takes a list that was read with one entry to spare, and returns its first page and the next one's token.
func Cut[Resource proto.Message](found []Resource, request Request, tokenAfter func(Resource) string) (page []Resource, token string) {
	bytes := 0
	for i, entry := range found {
		if i == int(Size(request)) || bytes >= store.PageBytes {
			return found[:i], tokenAfter(found[i-1])
		}
		bytes += proto.Size(entry)
	}
	return found, ""
}
