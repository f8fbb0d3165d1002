package settingsfile_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/spindle/spindle/internal/config/settingsfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestANetworkRuleOpensAHostUnlessThatWouldHideAProfiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.rules")
	if err := os.WriteFile(path, []byte(`network_rule(host = "b.test", protocol = "https", decision = "allow")`), 0o600); err != nil {
		t.Fatal(err)
	}
	for layer, want := range map[*spindlev1.Settings][]string{
		{}: {"b.test"},
		{Permissions: &spindlev1.Permissions{AllowedHosts: []string{"a.test"}}}: {"a.test", "b.test"},
		{DefaultPermissions: "careful"}:                                         nil,
	} {
		warnings, err := settingsfile.AddRuleFiles(layer, path)
		if err != nil || !slices.Equal(layer.GetPermissions().GetAllowedHosts(), want) || (len(warnings) > 0) != (want == nil) {
			t.Errorf("got %v, %q, %v", layer, warnings, err)
		}
	}
}
