package threadfile

import (
	"slices"

	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// BlobsOf returns the names of the blobs that some turns refer to, sorted and each once.
func BlobsOf(turns []*spindlev1.PastTurn) (names []string) {
	_ = protorange.Range((&spindlev1.History{Turns: turns}).ProtoReflect(), func(path protopath.Values) error { // Only this function could fail it.
		if field := path.Index(-1).Step.FieldDescriptor(); field != nil {
			switch field.FullName() {
			case "spindle.v1.Attachment.sha256", "spindle.v1.Diff.sha256", "spindle.v1.ScriptResult.store_sha256":
				names = append(names, path.Index(-1).Value.String())
			}
		}
		return nil
	})
	slices.Sort(names)
	return slices.Compact(names)
}
