package server

import "cmp"

const (
	defaultPageSize = 50
	maxPageSize     = 1000
)

func pageSize(asked int32) int32 { return min(cmp.Or(max(asked, 0), defaultPageSize), maxPageSize) }

// pageOf takes rows that were read with a limit of one more than a page's size, which shows whether another page follows.
func pageOf[Row any](rows []Row, size int32, tokenAfter func(Row) string) (page []Row, next string) {
	if len(rows) <= int(size) {
		return rows, ""
	}
	return rows[:size], tokenAfter(rows[size-1])
}
