package api

import (
	"cmp"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/store"
)

const defaultPageSize = 50

var errPageToken = fault.Invalid("page_token", "it must be the next_page_token of an earlier answer")

type pagedRequest interface {
	GetPageSize() int32
	GetPageToken() string
}

func pageSize(request pagedRequest) int32 { return cmp.Or(request.GetPageSize(), defaultPageSize) }

// logPage reads the paging of a list that is in the order of the log.
func logPage(request pagedRequest, newestFirst bool) (store.Page, error) {
	cursor, err := strconv.ParseUint(cmp.Or(request.GetPageToken(), "0"), 10, 62)
	if err != nil {
		return store.Page{}, errPageToken
	}
	return store.Page{Cursor: int64(cursor), Size: pageSize(request), NewestFirst: newestFirst}, nil
}

func logToken(cursor int64) string {
	if cursor == 0 {
		return ""
	}
	return strconv.FormatInt(cursor, 10)
}

// cutPage takes a list that was read with one entry to spare, and returns its first page and the next one's token.
func cutPage[Resource proto.Message](found []Resource, size int32, tokenAfter func(Resource) string) (page []Resource, token string) {
	bytes := 0
	for i, entry := range found {
		if i == int(size) || bytes >= store.PageBytes {
			return found[:i], tokenAfter(found[i-1])
		}
		bytes += proto.Size(entry)
	}
	return found, ""
}
