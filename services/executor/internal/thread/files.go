package thread

import (
	"context"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/patch"
	"github.com/spindle/spindle/services/executor/internal/process"
)

// maxFileBytes is the largest file that ReadFile returns.
const maxFileBytes = 64 << 20

var changeKinds = map[patch.Kind]spindlev1.FileChangeKind{
	patch.Add:    spindlev1.FileChangeKind_FILE_CHANGE_KIND_ADD,
	patch.Update: spindlev1.FileChangeKind_FILE_CHANGE_KIND_UPDATE,
	patch.Delete: spindlev1.FileChangeKind_FILE_CHANGE_KIND_DELETE,
}

// ApplyPatch changes files in the sandbox. Its result is an ApplyPatchResponse.
func (r *Registry) ApplyPatch(request *executorv1.ApplyPatchRequest) (*Call, error) {
	return r.once(request.GetScope(), request.GetCall(), func(ctx context.Context, v *visit, _ *process.Preview) (proto.Message, error) {
		b, done, err := v.markedBox(ctx)
		if err != nil {
			return nil, err
		}
		defer done()
		changes, err := b.ApplyPatch(pathIn(request.GetScope(), request.GetWorkdir()), request.GetPatch())
		response := new(executorv1.ApplyPatchResponse)
		// Having come through JSON, the strings are valid UTF-8.
		for _, change := range changes {
			response.Changes = append(response.Changes, &spindlev1.FileChange{
				Path: change.Path, Kind: changeKinds[change.Kind], MovePath: change.MovePath, Diff: change.Diff,
			})
		}
		return response, err
	})
}

// ReadFile reads a file as the sandbox sees it.
func (r *Registry) ReadFile(ctx context.Context, request *executorv1.ReadFileRequest) ([]byte, error) {
	return inBox(ctx, r, request.GetScope(), takeUnlessEnded(ctx), func(b *box) ([]byte, error) {
		return b.ReadFile(ctx, pathIn(request.GetScope(), request.GetPath()), readLimit(request.GetMaxBytes()))
	})
}

func readLimit(asked int64) int64 {
	if asked <= 0 {
		return maxFileBytes
	}
	return min(asked, maxFileBytes)
}
