package thread

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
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
	return r.once(request.GetScope(), request.GetCall(), func(ctx context.Context, t *thread, _ *process.Preview) (proto.Message, error) {
		b, err := t.markedBox(ctx, request.GetScope())
		if err != nil {
			return nil, err
		}
		changes, err := b.ApplyPatch(b.path(request.GetWorkdir()), request.GetPatch())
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

// ReadFile reads a file as the sandbox sees it. It does not hold the sandbox for the turn.
func (r *Registry) ReadFile(ctx context.Context, request *executorv1.ReadFileRequest) ([]byte, error) {
	return inBox(ctx, r, request.GetScope(), nil, func(b *box) ([]byte, error) {
		return b.ReadFile(ctx, b.path(request.GetPath()), readLimit(request.GetMaxBytes()))
	})
}

func readLimit(asked int64) int64 {
	if asked <= 0 {
		return maxFileBytes
	}
	return min(asked, maxFileBytes)
}

// ReadInstructions reads the AGENTS.md chain, and holds the sandbox for the turn.
func (r *Registry) ReadInstructions(ctx context.Context, request *executorv1.ReadInstructionsRequest) ([]*executorv1.InstructionFile, error) {
	hold := func(t *thread) error {
		if ctx.Err() == nil { // Otherwise its FinishTurn may have overtaken it.
			t.hold.take(request.GetScope().GetTurnId())
		}
		return ctx.Err()
	}
	return inBox(ctx, r, request.GetScope(), hold, func(b *box) (files []*executorv1.InstructionFile, err error) {
		found, err := b.Instructions(ctx, b.place(), readLimit(request.GetMaxBytes()))
		for _, file := range found {
			files = append(files, &executorv1.InstructionFile{Path: file.Path, Data: file.Data, Size: file.Size, Error: file.Error})
		}
		return files, err
	})
}

// PutInput places a file where all of the thread's sandboxes can read it.
func (r *Registry) PutInput(request *executorv1.PutInputRequest) error {
	name := filepath.Clean(request.GetName())
	if !filepath.IsLocal(name) || name == "." || strings.ContainsRune(name, 0) {
		return fault.Invalid.Errorf("%q is not a relative path to a file", request.GetName())
	}
	t, err := r.asOwner(request.GetOwner(), nil)
	if err != nil {
		return err
	}
	defer t.leave()
	dir, err := t.makeInputDir(filepath.Dir(name))
	if err == nil {
		err = r.config.Data.WriteFile(filepath.Join(dir, filepath.Base(name)), request.GetData(), 0o644)
	}
	if errno, _ := errors.AsType[unix.Errno](err); errno == unix.ENOTDIR || errno == unix.EEXIST || errno == unix.ENAMETOOLONG {
		return fault.Invalid.Errorf("the name %q is too long, or clashes with an earlier input's: %w", name, errno)
	}
	return err
}

// makeInputDir makes a folder among the inputs that any sandbox's user can
// read, whatever the umask. No sandbox can write there, so it holds no links.
func (t *thread) makeInputDir(name string) (string, error) {
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return "", err
	}
	dir := t.dir
	for part := range strings.SplitSeq(filepath.Join("inputs", name), "/") {
		dir = filepath.Join(dir, part)
		err := os.Mkdir(dir, 0o755)
		if err == nil {
			err = os.Chmod(dir, 0o755)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}
