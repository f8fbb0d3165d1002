// Package wire has the messages of Codex's app-server protocol, as far as the
// gateway uses them. The names follow `codex app-server generate-json-schema`.
package wire

import (
	"bytes"
	"encoding/json"
	"slices"
)

// Empty is the result of a method that has nothing to say.
type Empty struct{}

// A List is never null in JSON.
type List[T any] []T

// MarshalJSON implements json.Marshaler.
func (l List[T]) MarshalJSON() ([]byte, error) {
	if len(l) == 0 {
		return []byte("[]"), nil
	}
	return json.Marshal([]T(l))
}

// A Page is a part of a list.
type Page[T any] struct {
	Data       List[T] `json:"data"`
	NextCursor string  `json:"nextCursor,omitempty"`
}

// Paging asks for a Page.
type Paging struct {
	Cursor        string `json:"cursor"`
	Limit         uint32 `json:"limit"`
	SortDirection string `json:"sortDirection"`
}

// Given stands for a parameter of which the gateway needs to know only whether it has a value.
type Given bool

// UnmarshalJSON takes every zero value as none.
func (g *Given) UnmarshalJSON(value []byte) error {
	*g = Given(!slices.Contains([]string{"null", "false", `""`, "[]", "{}"}, string(bytes.TrimSpace(value))))
	return nil
}

// ThreadRef is the parameters of any message that names only a thread.
type ThreadRef struct {
	ThreadID string `json:"threadId"`
}

// TurnRef names a turn.
type TurnRef struct {
	ThreadID string `json:"threadId"`
	TurnID   string `json:"turnId"`
}

// ItemRef names an item.
type ItemRef struct {
	TurnRef
	ItemID string `json:"itemId"`
}
