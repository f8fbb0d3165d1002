package settings

import (
	"cmp"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/layers"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// Clients foresee a turn's permissions with layers.Lay. Denials, which add up, are not theirs to foresee.
func TestClientsLayPermissionsAsTheLedgerDoes(t *testing.T) {
	list := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 2)
	some := rapid.Custom(func(t *rapid.T) *spindlev1.Permissions {
		return &spindlev1.Permissions{
			SandboxMode:  spindlev1.SandboxMode(rapid.Int32Range(0, 3).Draw(t, "mode")),
			AllowedHosts: list.Draw(t, "hosts"), WritablePaths: list.Draw(t, "writable"), ReadablePaths: list.Draw(t, "readable"),
		}
	})
	paths := rapid.SampledFrom([]string{"permissions", sandboxModeField.path, hostsField.path, writablePathsField.path, "model"})
	rapid.Check(t, func(t *rapid.T) {
		under, over, cleared := some.Draw(t, "under"), some.Draw(t, "over"), rapid.SliceOfN(paths, 0, 2).Draw(t, "cleared")
		merged := Merge(&spindlev1.Settings{Permissions: under}, &spindlev1.Settings{Permissions: over, Clear: cleared})
		if laid := layers.Lay("permissions", under, over, cleared); !proto.Equal(laid, cmp.Or(merged.GetPermissions(), &spindlev1.Permissions{})) {
			t.Fatalf("a client has %v, and the turn %v", laid, merged.GetPermissions())
		}
	})
}
