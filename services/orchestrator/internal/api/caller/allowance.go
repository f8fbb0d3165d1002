package caller

import (
	"context"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/admission"
	"github.com/spindle/spindle/services/orchestrator/internal/auth"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/settings"
)

// maxSpecBytes bounds an environment's variables, paths and script together, which go with every command.
const maxSpecBytes = 128 << 10

// CheckEnvironment refuses a spec that is too large, or not the caller's to use. It passes nil.
func CheckEnvironment(ctx context.Context, spec *spindlev1.EnvironmentSpec) error {
	if (spec.GetBound() != nil || len(spec.GetMounts()) > 0) && !auth.From(ctx).Allowance.GetHostFolders() {
		return fault.New(fault.KindForbidden, "the operator has not allowed this tenant host_folders, so it cannot use a folder of the host")
	}
	if proto.Size(spec)-len(spec.GetUpload().GetArchive()) > maxSpecBytes {
		return fault.Invalid("env", "variables, mounts and the set-up script may have at most %d KiB together", maxSpecBytes>>10)
	}
	return nil
}

// CheckLayer refuses what is wrong in a layer, or not the caller's to give, whatever the other layers have.
func CheckLayer(ctx context.Context, layer *spindlev1.Settings) error {
	if err := settings.Validate(layer); err != nil {
		return err
	}
	return CheckHostPaths(ctx, layer)
}

// CheckHostPaths refuses a layer that reaches beyond the workspace, unless the tenant may.
func CheckHostPaths(ctx context.Context, layer *spindlev1.Settings) error {
	paths := slices.Concat(layer.GetPermissions().GetWritablePaths(), layer.GetPermissions().GetReadablePaths())
	for _, profile := range layer.GetPermissionProfiles() {
		paths = slices.Concat(paths, profile.GetPermissions().GetWritablePaths(), profile.GetPermissions().GetReadablePaths())
	}
	if slices.ContainsFunc(paths, func(name string) bool { return !filepath.IsLocal(name) }) && !auth.From(ctx).Allowance.GetHostFolders() {
		return fault.New(fault.KindForbidden, "the operator has not allowed this tenant host_folders, so its writable_paths and readable_paths must be relative, and within the workspace")
	}
	return nil
}

// CheckStorage refuses a request that the caller's tenant has no room to store.
func CheckStorage(ctx context.Context, gate *admission.Gate, request proto.Message) error {
	if Quotas(ctx).GetStorageBytes() == 0 {
		return nil
	}
	return gate.AdmitBytes(ctx, Tenant(ctx), Quotas(ctx), proto.Size(request))
}
