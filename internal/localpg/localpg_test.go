package localpg_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/localpg"
)

func query(t *testing.T, dir, sql string) string {
	t.Helper()
	server, err := localpg.Start(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := server.Stop(); err != nil {
			t.Error(err)
		}
	}()
	conn, err := pgx.Connect(t.Context(), server.URL("postgres"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	return string(results[len(results)-1].Rows[0][0])
}

func TestDataIsDurableInAFolderOfAnyName(t *testing.T) {
	t.Setenv("PATH", "")
	dir := filepath.Join(t.TempDir(), strings.Repeat("a long, odd name ", 10))
	settings := query(t, dir, `CREATE TABLE kept AS SELECT 'value' AS v;
		SELECT current_setting('fsync') || ' ' || current_setting('synchronous_commit')`)
	if settings != "on on" {
		t.Errorf("fsync and synchronous_commit = %q, want both on", settings)
	}
	if got := query(t, dir, "SELECT v FROM kept"); got != "value" {
		t.Errorf("after a restart: %q", got)
	}
}

func TestDataOfAnotherVersionNamesWhatToInstall(t *testing.T) {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "data"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "data", "PG_VERSION"), []byte("99\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := localpg.Start(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "install postgresql-99") {
		t.Errorf("error = %v", err)
	}
}
