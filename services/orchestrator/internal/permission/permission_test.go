package permission_test

import (
	"testing"

	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/permission"
)

type permissions = spindlev1.Permissions

func TestCovers(t *testing.T) {
	readOnly := &permissions{SandboxMode: permission.ReadOnly, WritablePaths: []string{"/a/b"}, AllowedHosts: []string{"x.test"}}
	for _, row := range []struct {
		held, grant *permissions
		want        bool
	}{
		{nil, nil, true},
		{nil, &permissions{SandboxMode: permission.WorkspaceWrite}, true},
		{nil, &permissions{SandboxMode: permission.FullAccess}, false},
		{readOnly, &permissions{SandboxMode: permission.WorkspaceWrite}, false},
		{readOnly, &permissions{WritablePaths: []string{"/a/b/c"}, ReadablePaths: []string{"/a/b/"}}, true},
		{readOnly, &permissions{WritablePaths: []string{"/a/bc"}}, false},
		{readOnly, &permissions{WritablePaths: []string{"/a/b/../c"}}, false},
		{readOnly, &permissions{AllowedHosts: []string{"*"}}, false},
		{&permissions{ReadablePaths: []string{"/a"}}, &permissions{WritablePaths: []string{"/a"}}, false},
		{&permissions{SandboxMode: permission.FullAccess}, &permissions{AllowedHosts: []string{"x.test"}}, true},
		{&permissions{SandboxMode: permission.FullAccess}, &permissions{WritablePaths: []string{"/a"}}, false},
	} {
		if got := permission.Covers(row.held, row.grant); got != row.want {
			t.Errorf("Covers(%v, %v) = %v", row.held, row.grant, got)
		}
	}
}

func TestWideningGivesBothAndNoMore(t *testing.T) {
	some := func(values ...string) *rapid.Generator[[]string] {
		return rapid.SliceOfN(rapid.SampledFrom(values), 0, 2)
	}
	anyPermissions := rapid.Custom(func(t *rapid.T) *permissions {
		return &permissions{
			SandboxMode:   spindlev1.SandboxMode(rapid.Int32Range(0, 3).Draw(t, "mode")),
			AllowedHosts:  some("x.test", "y.test", "*").Draw(t, "hosts"),
			WritablePaths: some("/a", "/a/b", "/c").Draw(t, "writable"),
			ReadablePaths: some("/a", "/a/b", "/c").Draw(t, "readable"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		held, grant, probe := anyPermissions.Draw(t, "held"), anyPermissions.Draw(t, "grant"), anyPermissions.Draw(t, "probe")
		widened := permission.Widen(held, grant)
		if !permission.Covers(widened, held) || !permission.Covers(widened, grant) || permission.Mode(widened) != max(permission.Mode(held), grant.GetSandboxMode()) {
			t.Fatalf("widened = %v", widened)
		}
		for _, name := range probe.GetWritablePaths() {
			one := &permissions{WritablePaths: []string{name}}
			if permission.Covers(widened, one) && !permission.Covers(held, one) && !permission.Includes(grant, one) {
				t.Fatalf("%v opens %s", widened, name)
			}
		}
	})
}
