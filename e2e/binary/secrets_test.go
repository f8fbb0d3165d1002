package binary_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/outbound/proxytest"
)

func TestSecretsBehindACompanysProxy(t *testing.T) {
	t.Parallel()
	heard := make(chan string, 2)
	site := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard <- r.Header.Get("X-Api-Key")
		fmt.Fprintln(w, "echo", r.Header.Get("X-Api-Key")) //nolint:gosec // No browser reads it.
	}))
	defer site.Close()
	host, proxy := strings.Replace(site.Listener.Addr().String(), "127.0.0.1", "example.com", 1), proxytest.Start(t, httptest.NewServer)
	user := rig.NewUser(t)
	user.UseModel(commands(`curl -sS -H "X-Api-Key: $TOKEN" https://` + host + `; echo $GOPROXY`))
	authority := user.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})))
	expectOneLine(t, user.Run("run", "--extra-ca", user.Write("empty.pem", ""), "task"), 2, "--extra-ca", "no certificate")
	expectOneLine(t, user.Run("run", "--mirror", "gem=https://example.com", "task"), 2, "--mirror", "bundler")

	user.Env["HTTP_PROXY"], user.Env["HTTPS_PROXY"] = proxy.Address, proxy.Address
	dev := user.Dev("--allow-dir", user.Cwd, "--extra-ca", authority, "--allow-private", "example.com", "--mirror", "go=https://example.com:1/go")
	secret := func(stdin string, args ...string) rig.Result {
		command := user.Command(rig.Binary(), append(append([]string{"secret"}, args...), "--server", dev.Address)...)
		command.Stdin = strings.NewReader(stdin)
		return rig.Start(t, command).Wait()
	}
	use := func(want string) {
		t.Helper()
		expect(t, user.Run("run", "--bind", "--server", dev.Address, "--allow-host", "example.com", "task"), 0, "echo ********", "https://example.com:1/go")
		if got := <-heard; got != want {
			t.Errorf("the host got %q, want %q", got, want)
		}
	}
	expect(t, secret("the-first-value\n", "put", "TOKEN", "--host", host), 0, "stored TOKEN for "+host)
	use("the-first-value")
	inUTF16 := "\xff\xfe" + strings.Join(strings.Split("the-second-value\r\n", ""), "\x00") + "\x00"
	expect(t, secret("", "put", "TOKEN", "--from-file", user.Write("value.txt", inUTF16)), 0)
	use("the-second-value")
	if seen := fmt.Sprint(proxy.Seen()); seen != "[CONNECT example.com]" {
		t.Errorf("the proxy saw %s", seen)
	}

	for want, args := range map[string][]string{
		"standard input":          {"TOKEN", "hunter2-hunter2"},
		"only the secret's name":  {"TOKEN=hunter2-hunter2"},
		"--thread is empty":       {"TOKEN", "--thread", ""},
		"--username needs --host": {"TOKEN", "--username", "ada"},
		"needs a use":             {"NEW"},
		"anyone can":              {"NEW", "--host", "*"},
		"8192 bytes":              {"TOKEN", "--from-file", "/dev/zero"},
	} {
		result := secret("hunter2-hunter2", append([]string{"put"}, args...)...)
		if expectOneLine(t, result, 2, want); strings.Contains(result.String(), "hunter2") {
			t.Errorf("a value was repeated: %v", result)
		}
	}
	expect(t, secret("", "list"), 0, "TOKEN", "ok", host)
	expect(t, secret("", "reencrypt"), 0, "1        encrypts")
	expect(t, secret("", "delete", "TOKEN"), 0)
	expectOneLine(t, secret("", "delete", "TOKEN"), 2, "secret TOKEN not found")
}
