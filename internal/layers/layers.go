// Package layers has the rule by which a group of settings, such as the permissions, lies over an earlier layer's.
package layers

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// Lay returns each field that `over` has, and each other that `under` has and no path clears. It shares their lists.
func Lay[Group proto.Message](group string, under, over Group, cleared []string) Group {
	laid := over.ProtoReflect().New()
	for field, value := range under.ProtoReflect().Range {
		if !slices.Contains(cleared, group) && !slices.Contains(cleared, group+"."+field.TextName()) {
			laid.Set(field, value)
		}
	}
	for field, value := range over.ProtoReflect().Range {
		laid.Set(field, value)
	}
	return laid.Interface().(Group)
}
