package recordfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/config/recordfile"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func read(t *testing.T, content []byte, record proto.Message) error {
	path := filepath.Join(t.TempDir(), "record.toml")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return err
	}
	return recordfile.Read(path, record)
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	word := rapid.StringN(1, 8, -1)
	rapid.Check(t, func(rt *rapid.T) {
		units := rapid.SampledFrom([]int64{1, 1 << 10, 1 << 30, int64(24 * time.Hour)})
		amount := func() int64 { return rapid.Int64Range(0, 100_000).Draw(rt, "number") * units.Draw(rt, "unit") }
		for _, record := range []proto.Message{
			&spindlev1.Allowance{
				HostFolders: rapid.Bool().Draw(rt, "folders"), PrivateHosts: rapid.SliceOf(word).Draw(rt, "hosts"), ThreadRetention: durationpb.New(time.Duration(amount())),
				Quotas: &spindlev1.Quotas{Weight: rapid.Int32Min(0).Draw(rt, "weight"), StorageBytes: amount()},
				Budget: &spindlev1.TenantBudget{Usd: rapid.Float64Range(0, 1e9).Draw(rt, "usd"), Period: spindlev1.BudgetPeriod_BUDGET_PERIOD_WEEK},
			},
			&spindlev1.IssuerSpec{Url: word.Draw(rt, "url"), Rules: []*spindlev1.ClaimRule{
				{Claims: rapid.MapOf(word, word).Draw(rt, "claims"), Role: spindlev1.AccessRole_ACCESS_ROLE_ADMIN}, {Tenant: "b"},
			}},
		} {
			written, err := recordfile.Marshal(record)
			again := record.ProtoReflect().New().Interface()
			if err == nil {
				err = read(t, written, again)
			}
			if err != nil || !proto.Equal(again, record) {
				rt.Fatalf("%v is written as\n%s\nand read as %v, %v", record, written, again, err)
			}
		}
	})
}

func TestAFileMayComeFromAnyEditor(t *testing.T) {
	const file = "[[rules]]\r\nclaims = {realm.roles = 'é', verified = true}\r\nrole = 'Admin'\r\n"
	want := &spindlev1.IssuerSpec{Rules: []*spindlev1.ClaimRule{{Claims: map[string]string{"realm.roles": "é", "verified": "true"}, Role: spindlev1.AccessRole_ACCESS_ROLE_ADMIN}}}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(file)
	for _, content := range []string{file, "\uFEFF" + file, wide} {
		if got := (&spindlev1.IssuerSpec{}); read(t, []byte(content), got) != nil || !proto.Equal(got, want) {
			t.Errorf("%q is read as %v", content, got)
		}
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for assignment, want := range map[string]string{
		"host_folder=true":            "host_folder is not known: the keys here are host_folders,",
		"host_folders=yes":            "must be true or false",
		"quotas.weight=-1":            "quotas.weight must be from 0",
		"quotas=3":                    "must be a table",
		"quotas.storage_bytes=lots":   "must be a size",
		"thread_retention=30":         "thread_retention must be",
		"thread_retention=-1h":        "must be a duration",
		"budget.period=year":          "must be one of day, week, month, total",
		"private_hosts=git.test":      "must be a list",
		"host_folders":                "is not KEY=VALUE",
		"quotas.storage_bytes=9 EiB":  "must be a size",
		"thread_retention=999999999d": "must be a duration",
	} {
		if err := recordfile.Assign(assignment, &spindlev1.Allowance{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", assignment, err, want)
		}
	}
}
