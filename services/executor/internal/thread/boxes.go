package thread

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/limits"
	"github.com/spindle/spindle/services/executor/internal/mcpclient"
	"github.com/spindle/spindle/services/executor/internal/project"
	"github.com/spindle/spindle/services/executor/internal/replica"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

// maxBoxes bounds the sandboxes that one thread has at a time.
const maxBoxes = 64

// A box is one of a thread's sandboxes.
type box struct {
	*sandbox.Sandbox
	workspace   *executorv1.Workspace
	permissions *spindlev1.Permissions
	site        replica.Site
	// writes means that the sandbox can change the workspace.
	writes  bool
	servers mcpclient.Set
}

// placeOf is the scope's and not a sandbox's, which outlives a change of the working folder.
func placeOf(scope *executorv1.Scope) project.Place {
	environment := scope.GetWorkspace().GetEnvironment()
	return project.Place{Root: environment.GetRoot(), Cwd: environment.GetCwd()}
}

// pathIn resolves a name against a scope's working folder. It leaves
// ".." to the sandbox, where links give it its meaning.
func pathIn(scope *executorv1.Scope, name string) string {
	if !filepath.IsAbs(name) {
		name = placeOf(scope).Cwd + "/" + name
	}
	if slices.Contains(strings.Split(name, "/"), "..") {
		return name
	}
	return filepath.Clean(name)
}

// boxKey is the same for scopes that differ only in how they spell their permissions.
func boxKey(scope *executorv1.Scope) string {
	permissions := scope.GetPermissions()
	mode := permissions.GetSandboxMode()
	if mode == spindlev1.SandboxMode_SANDBOX_MODE_UNSPECIFIED {
		mode = spindlev1.SandboxMode_SANDBOX_MODE_WORKSPACE_WRITE
	}
	set := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	variables, _ := proto.MarshalOptions{Deterministic: true}.Marshal(scope.GetVariables()) // It was decoded just now.
	onHost := scope.GetAllowance().GetHostFolders()
	return fmt.Sprintf("%q %d %d %t %q %q", scope.GetWorkspace().GetId(), scope.GetWorkspace().GetGeneration(), mode, onHost, variables, [][]string{
		{scope.GetEgress().GetAgent(), strconv.FormatBool(scope.GetEgress().GetOffline())},
		set(permissions.GetAllowedHosts()), set(permissions.GetWritablePaths()), set(permissions.GetReadablePaths()),
		set(permissions.GetDeniedHosts()), set(permissions.GetDeniedPaths()), set(permissions.GetReadOnlyPaths()),
	})
}

// box returns the scope's sandbox, and starts it if need be.
func (v *visit) box(ctx context.Context) (*box, error) {
	return v.boxBy(ctx, boxKey(v.scope), v.startBox)
}

func (v *visit) boxBy(ctx context.Context, key string, start func(context.Context) (*box, error)) (*box, error) {
	t := v.thread
	if b := t.liveBox(key); b != nil {
		b.Resize(v.limits())
		return b, nil
	}
	t.lifecycle.Lock()
	defer t.lifecycle.Unlock()
	if b := t.liveBox(key); b != nil {
		return b, nil
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if t.stopBoxes(func(b *box) bool { return !b.Alive() }) >= maxBoxes {
		return nil, fault.Unready.Errorf("the thread has %d sandboxes already, one for each workspace and set of permissions", maxBoxes)
	}
	started, err := start(ctx)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.boxes[key] = started
	return started, nil
}

func (t *thread) liveBox(key string) *box {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b := t.boxes[key]; b != nil && b.Alive() {
		return b
	}
	return nil
}

// homeDir keeps what a thread's sandboxes for one workspace share.
func homeDir(threadDir, workspaceID string) string {
	return filepath.Join(threadDir, "workspaces", workspaceID)
}

func (v *visit) startBox(ctx context.Context) (*box, error) {
	return v.startBoxWith(ctx, func(*sandbox.Spec) error { return nil })
}

func (v *visit) startBoxWith(ctx context.Context, change func(*sandbox.Spec) error) (*box, error) {
	b := &box{workspace: v.scope.GetWorkspace(), permissions: v.scope.GetPermissions(), site: v.site}
	view, err := v.registry.config.Workspaces.For(v.scope.GetAllowance()).View(v.site.Files(), b.workspace, b.permissions)
	if err != nil {
		return nil, err
	}
	inputs, err := v.makeInputDir(".")
	skills, skillsErr := v.registry.config.Skills.Dir(v.key.tenant)
	if err := cmp.Or(err, skillsErr); err != nil {
		return nil, fault.Unready.Errorf("cannot start a sandbox: %w", err)
	}
	spec, err := view.Open()
	if err != nil {
		return nil, err
	}
	if err := change(&spec); err != nil {
		spec.Release()
		return nil, fault.Unready.Errorf("cannot start a sandbox: %w", err)
	}
	spec.Dir, spec.Inputs, spec.Skills, b.writes = homeDir(v.dir, b.workspace.GetId()), inputs, skills, spec.Writes()
	spec.Variables, spec.Defaults["CODEX_THREAD_ID"] = v.scope.GetVariables(), v.scope.GetOwner().GetThreadId()
	if spec.Limits = v.limits(); v.site.Files() != "" {
		spec.Stored = append(spec.Stored, v.site.Files())
	}
	if err := v.equip(ctx, &spec, view.WritesImage()); err != nil {
		return nil, err
	}
	spec.Client = v.client
	b.Sandbox, err = v.site.Start(spec)
	return b, err
}

func (v *visit) limits() limits.Limits {
	return v.registry.config.Limits.For(v.scope.GetAllowance(), v.scope.GetWorkspace().GetEnvironment())
}

// boxList needs mu.
func (t *thread) boxList() []*box { return slices.Collect(maps.Values(t.boxes)) }

// stopBoxes ends the sandboxes that match, and returns how many are left.
// It needs lifecycle, and calls match with mu held.
func (t *thread) stopBoxes(match func(*box) bool) int {
	var stopping sync.WaitGroup
	defer stopping.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, b := range t.boxes {
		if match(b) {
			delete(t.boxes, key)
			stopping.Go(b.Stop)
		}
	}
	return len(t.boxes)
}
