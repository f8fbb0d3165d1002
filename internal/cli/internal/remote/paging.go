package remote

import (
	"cmp"
	"context"
	"math"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// MaxPageSize is the most entries that the API gives at once.
const MaxPageSize = 1000

// A page has its entries in its first field.
type page interface {
	proto.Message
	GetNextPageToken() string
}

// AllPages returns a list's pages as one: all, or with a limit that is not zero the first so many entries.
func AllPages[Request proto.Message, Page page](ctx context.Context, list func(context.Context, Request, ...grpc.CallOption) (Page, error), request Request, limit uint) (whole Page, _ error) {
	set := func(message proto.Message, name protoreflect.Name, value any) {
		message.ProtoReflect().Set(message.ProtoReflect().Descriptor().Fields().ByName(name), protoreflect.ValueOf(value))
	}
	whole, _ = whole.ProtoReflect().New().Interface().(Page)
	entries := whole.ProtoReflect().Mutable(whole.ProtoReflect().Descriptor().Fields().Get(0)).List()
	for limit = cmp.Or(limit, math.MaxUint); ; {
		set(request, "page_size", int32(min(limit-uint(entries.Len()), MaxPageSize)))
		next, err := list(ctx, request)
		if err != nil {
			return whole, err
		}
		proto.Merge(whole, next)
		set(whole, "next_page_token", next.GetNextPageToken())
		if set(request, "page_token", next.GetNextPageToken()); next.GetNextPageToken() == "" || uint(entries.Len()) >= limit {
			return whole, nil
		}
	}
}

// RegisterLimit gives a command the flag for the limit of AllPages.
func RegisterLimit(command *cobra.Command, limit *uint) {
	command.Flags().UintVar(limit, "limit", 50, "stop after `N` entries, or with 0 at the end")
}
