// Package export streams a workspace's files out of a read-only sandbox.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/datadir"
	"github.com/spindle/spindle/services/executor/internal/fault"
	"github.com/spindle/spindle/services/executor/internal/job"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/workspace"
)

// HoldTime is how long a slow reader can keep a workspace from leaving. Only tests change it.
var HoldTime = time.Minute

// A Source is a workspace to export from.
type Source struct {
	Jobs job.Runner
	// Spec shows the workspace, read-only.
	Spec        sandbox.Spec
	Environment *spindlev1.Environment
	// RestoreOrigin makes a folder with the files that the workspace began with. It is nil if there were none.
	RestoreOrigin func(ctx context.Context, dir string) error
}

// Write sends one download. The name is relative to the workspace's root.
func (s Source) Write(ctx context.Context, kind spindlev1.DownloadKind, name string, out io.Writer) error {
	name = cmp.Or(name, ".")
	if !filepath.IsLocal(name) || strings.ContainsRune(name, 0) {
		return fault.Invalid.Errorf("%q is not a relative path within the workspace", name)
	}
	s.Spec.Env = map[string]string{"NAME": name, "COMMIT": s.Environment.GetBaseCommit()}
	switch kind {
	case spindlev1.DownloadKind_DOWNLOAD_KIND_FILE:
		return s.run(ctx, fmt.Sprintf("download %q", name), fileScript, out)
	case spindlev1.DownloadKind_DOWNLOAD_KIND_ARCHIVE:
		return s.run(ctx, fmt.Sprintf("archive %q", name), archiveScript, out)
	case spindlev1.DownloadKind_DOWNLOAD_KIND_PATCH:
		if filepath.Clean(name) != "." {
			return fault.Invalid.Errorf("a patch is of the whole workspace, and takes no path")
		}
		return s.patch(ctx, out)
	default:
		return fault.Invalid.Errorf("a download's kind must be a file, an archive or a patch")
	}
}

// patch turns to the origin if a managed workspace's commands have done away with its base commit.
func (s Source) patch(ctx context.Context, out io.Writer) (err error) {
	const what = "make the patch"
	if spec := s.Environment.GetSpec(); spec.GetGit() != nil || spec.GetBound() != nil {
		if err := s.run(ctx, what, commitPatchScript, out); fault.KindOf(err) != fault.Missing {
			return err
		} else if spec.GetBound() != nil {
			return fault.Invalid.Errorf("%w", err)
		}
	}
	if s.RestoreOrigin != nil {
		var dir string
		if dir, err = s.Jobs.Data.Scratch(); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, datadir.RemoveAll(dir)) }()
		origin := sandbox.Mount{Source: filepath.Join(dir, "origin"), Target: originPath}
		if err := s.RestoreOrigin(ctx, origin.Source); err != nil {
			return err
		}
		s.Spec.Mounts = append(slices.Clip(s.Spec.Mounts), origin)
	}
	return s.run(ctx, what, originPatchScript, out)
}

func (s Source) run(ctx context.Context, what, script string, out io.Writer) error {
	return s.Jobs.Stream(ctx, job.Job{What: what, Script: script, Dir: workspace.JobRoot(s.Environment), Spec: s.Spec}, out)
}
