package session

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/client"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// A spelledTurn has a letter for each item: u for the user's message, a for the agent's. An item's id is its place.
type spelledTurn struct {
	spindlev1.ThreadServiceClient
	letters string
	read    int
}

func (s *spelledTurn) ListItems(_ context.Context, request *spindlev1.ListItemsRequest, _ ...grpc.CallOption) (*spindlev1.ListItemsResponse, error) {
	page := &spindlev1.ListItemsResponse{}
	next := len(request.GetPageToken())
	for ; next < len(s.letters) && len(page.GetItems()) < int(request.GetPageSize()); next++ {
		at := next
		if request.GetNewestFirst() {
			at = len(s.letters) - 1 - next
		}
		item := &spindlev1.Item{Id: strconv.Itoa(at)}
		switch s.letters[at] {
		case 'u':
			item.Kind = &spindlev1.Item_UserMessage{UserMessage: &spindlev1.UserMessage{}}
		case 'a':
			item.Kind = &spindlev1.Item_AgentMessage{AgentMessage: &spindlev1.AgentMessage{}}
		}
		page.Items = append(page.Items, item)
	}
	if s.read += len(page.GetItems()); next < len(s.letters) {
		page.NextPageToken = s.letters[:next]
	}
	return page, nil
}

func TestASummaryIsReadFromTheEndsOfATurn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		parts := []string{"u", "a", ".", strings.Repeat(".", summaryPageSize-1), strings.Repeat(".", 1000)}
		turn := &spelledTurn{letters: strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 0, 8).Draw(t, "parts"), "")}
		items, err := (&exchange{session: &session{api: &client.Client{Threads: turn}}}).summary(t.Context(), "", "")
		var got []string
		for _, item := range items {
			got = append(got, item.GetId())
		}
		question, answer := strings.IndexByte(turn.letters, 'u'), strings.LastIndexByte(turn.letters, 'a')
		want := slices.DeleteFunc([]string{strconv.Itoa(question), strconv.Itoa(answer)}, func(id string) bool { return id == "-1" })
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %v (%v), want %v", got, err, want)
		}
		if ends := question + len(turn.letters) - answer; question >= 0 && turn.read > ends+2*summaryPageSize {
			t.Fatalf("%d items were read, with %d at the ends", turn.read, ends)
		}
	})
}
