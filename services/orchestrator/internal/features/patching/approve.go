package patching

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spindle/spindle/internal/pathpattern"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/approval"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

var (
	// privateFolders are writable in every sandbox.
	privateFolders = []string{"/tmp", "/var/tmp", "/dev/shm", "/home/agent"}
	// protectedFolders are read-only at the root of a bound workspace.
	protectedFolders = []string{".git", ".codex", ".agents"}

	operations = map[string]spindlev1.FileChangeKind{
		"*** Add File":    spindlev1.FileChangeKind_FILE_CHANGE_KIND_ADD,
		"*** Update File": spindlev1.FileChangeKind_FILE_CHANGE_KIND_UPDATE,
		"*** Delete File": spindlev1.FileChangeKind_FILE_CHANGE_KIND_DELETE,
	}
)

// approve returns the sandbox in which a patch may be applied. It goes by the
// spelling of the patch's paths. Where a link leads elsewhere, the kernel refuses the write.
func approve(ctx context.Context, turn *extension.Turn, call extension.Call, in sandbox.Sandbox, patch Patch) (sandbox.Sandbox, error) {
	changes := outline(patch.Text, permission.Resolve(in.Environment().GetCwd(), patch.Workdir))
	var grant *spindlev1.Permissions
	for _, change := range changes {
		for _, name := range slices.Compact([]string{change.GetPath(), cmp.Or(change.GetMovePath(), change.GetPath())}) {
			if pathpattern.Cover(in.Permissions().GetDeniedPaths(), in.Environment().GetRoot(), name) != "" {
				return in, fmt.Errorf("%w: %s is denied, and no approval can change that", extension.ErrDeclined, name)
			}
			grant = permission.Join(grant, needed(ctx, in, name))
		}
	}
	if grant == nil && !approval.AlwaysAsks(turn) {
		return in, nil
	}
	question := &spindlev1.Question{Grant: grant, Kind: &spindlev1.Question_Patch{Patch: &spindlev1.PatchApproval{Changes: changes}}}
	if grant != nil {
		question.Reason = "The patch changes files that the sandbox may not write."
	}
	return approval.Require(ctx, turn, call, in, question, "the patch changes files that are read-only or outside the workspace")
}

// needed returns the grant without which a file cannot be written, or nil.
func needed(ctx context.Context, in sandbox.Sandbox, name string) *spindlev1.Permissions {
	root, mode := in.Environment().GetRoot(), permission.Mode(in.Permissions())
	switch inWorkspace := permission.Within(name, root); {
	case permission.Within(name, in.Permissions().GetWritablePaths()...), !inWorkspace && permission.Within(name, privateFolders...):
		return nil
	case !inWorkspace && in.Environment().GetSpec().GetImage() != nil && isWritableInImage(in, name):
		return nil
	case !inWorkspace:
		return writable(existingFolderAbove(ctx, in, name))
	case mode == permission.FullAccess:
		return nil
	}
	if protected := pathpattern.Cover(in.Permissions().GetReadOnlyPaths(), root, name); protected != "" {
		return permission.Join(writable(protected), &spindlev1.Permissions{SandboxMode: permission.WorkspaceWrite})
	}
	for _, folder := range protectedFolders {
		if protected := path.Join(root, folder); in.Environment().GetSpec().GetBound() != nil && permission.Within(name, protected) {
			// If the folder is not there yet, making it takes a writable workspace.
			return permission.Join(writable(protected), &spindlev1.Permissions{SandboxMode: permission.WorkspaceWrite})
		}
	}
	if mode == permission.ReadOnly {
		return &spindlev1.Permissions{SandboxMode: permission.WorkspaceWrite}
	}
	return nil
}

func isWritableInImage(in sandbox.Sandbox, name string) bool {
	return permission.WritesImage(in.Environment(), in.Permissions()) || permission.Within(name, in.Environment().GetSystem().GetHome())
}

func writable(folder string) *spindlev1.Permissions {
	return &spindlev1.Permissions{WritablePaths: []string{folder}}
}

// existingFolderAbove goes up for as long as the executor finds nothing there to grant.
func existingFolderAbove(ctx context.Context, in sandbox.Sandbox, name string) string {
	folder := path.Dir(name)
	for in.Environment().GetSpec().GetBound() != nil && folder != "/" && fault.Is(in.With(writable(folder)).Check(ctx), fault.KindInvalid) {
		folder = path.Dir(folder)
	}
	return folder
}

// outline lists what a patch says that it changes, with absolute paths and all its lines.
func outline(patch, dir string) (changes []*spindlev1.FileChange) {
	var hunks []*strings.Builder
	for line := range strings.Lines(patch) {
		marker, name, _ := strings.Cut(strings.TrimSpace(line), ": ")
		name = permission.Resolve(dir, strings.TrimSpace(name))
		switch kind, isOperation := operations[marker]; {
		case isOperation:
			changes, hunks = append(changes, &spindlev1.FileChange{Path: name, Kind: kind}), append(hunks, &strings.Builder{})
		case len(changes) == 0:
		case marker == "*** Move to":
			changes[len(changes)-1].MovePath = name
		case !strings.HasPrefix(line, "*** "):
			hunks[len(hunks)-1].WriteString(line)
		}
	}
	for i, change := range changes {
		change.Diff = hunks[i].String()
	}
	return changes
}
