package egress

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/outbound"
)

func TestAMirrorIsOpenThoughItIsPrivateAndUnlisted(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	mirror, otherPort := fmt.Sprint("http://site.test:", portOf(server.Listener)), fmt.Sprint("http://site.test:", portOf(listen(t)))
	exit := newExit(t, guarded(outbound.Config{Resolver: sites}), "npm="+mirror+"/npm/", "cargo="+mirror+"/crates")
	for _, c := range []struct {
		client  Client
		allowed []string
		address string
		want    int
	}{
		{Client{Mirrors: true}, nil, mirror, http.StatusOK},
		{Client{Mirrors: true}, []string{"*"}, otherPort, http.StatusForbidden},
		{Client{}, []string{"*"}, mirror, http.StatusForbidden},
	} {
		address, _ := start(t, must(exit.Proxy(c.client, c.allowed)))
		if status, _, body := ask(t, address, "GET "+c.address+"/"); status != c.want {
			t.Errorf("%+v: got %d %s", c, status, body)
		}
	}
	if cargo := string(must(os.ReadFile(exit.Mounts[cargoPath]))); exit.Env["npm_config_registry"] != mirror+"/npm/" || !strings.Contains(cargo, `"sparse+`+mirror+`/crates/"`) {
		t.Errorf("sandboxes get %v and %s", exit.Env, cargo)
	}
}

func TestBadMirrorsAreNamedWithoutTheirPasswords(t *testing.T) {
	t.Parallel()
	for entries, want := range map[string]string{
		"https://a:hunter2@m.test":             "KIND is one of bundler, cargo",
		"pip=https://a:hunter2@m.test":         "no password",
		"pip=https://m.test/?token=hunter2":    "no password",
		"go=m.test":                            "http:// or https://",
		"go=http://localhost:3000":             "the sandbox itself",
		"go=https://a.test go=https://b.test/": "two mirrors for go",
	} {
		_, err := NewExit(Config{Guarded: outbound.Direct(), Mirrors: strings.Fields(entries), Dir: t.TempDir(), Logger: slog.Default()})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", entries, err)
		}
	}
}
