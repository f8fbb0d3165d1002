package binary_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spindle/spindle/e2e/issuer"
	"github.com/spindle/spindle/e2e/rig"
)

func TestAnOperatorSetsUpATenantFromTheCommandLine(t *testing.T) {
	t.Parallel()
	user, login := rig.NewUser(t), issuer.Start(t)
	user.Commit()
	dev := user.Dev("--allow-dir", user.Cwd)
	as := func(key string, args ...string) rig.Result {
		user.Env["SPINDLE_TOKEN"] = strings.TrimSpace(key)
		return user.Run(append(args, "--server", dev.Address)...)
	}
	user.Env["SPINDLE_SERVER"] = dev.Address
	expect(t, user.Run("whoami", "--help"), 0, `default "`+dev.Address)
	expect(t, as(dev.Key, "whoami"), 0, "default", "operator", "bootstrap", "never")
	expect(t, as(dev.Key, "tenant", "create", "search", "thread_retention=30d", "quotas.storage_bytes=4GiB"), 0, "# search", "thread_retention = '30d'", "'4 GiB'")
	expectOneLine(t, as(dev.Key, "tenant", "set", "search", "host_folder=true"), 2, "host_folder is not known")
	expect(t, as(dev.Key, "tenant", "list"), 0, "default", "search")

	admin := as(dev.Key, "key", "create", "alice", "--tenant", "search", "--role", "admin").Stdout
	ci := as(admin, "key", "create", "ci", "--expires", "12h").Stdout
	expectOneLine(t, as(admin, "key", "create", "root", "--role", "operator"), 3, "above your own")
	expectOneLine(t, as(admin, "key", "create", "x", "--role", "boss"), 2, "viewer, approver, member, admin, operator")
	expectOneLine(t, as(ci, "key", "list"), 3, "needs the role admin, and yours is member")
	expectOneLine(t, as(ci, "run", "--bind", "task"), 3, "host_folders")
	changed := as(dev.Key, "tenant", "set", "search", "host_folders=true", "thread_retention=")
	expect(t, changed, 0, "version 1\nhost_folders = true\n\n[quotas]")
	expect(t, as(dev.Key, "tenant", "set", "search", "--file", user.Write("allowance.toml", changed.Stdout)), 0, changed.Stdout)
	expect(t, as(ci, "run", "--bind", "task"), 0, "task")

	expect(t, as(admin, "key", "update", "ci", "--name", "builds", "--expires", "never"), 0, "builds", "member", "active", "never")
	if mistaken := as(admin, "key", "revoke", strings.TrimSpace(ci)); mistaken.Code != 2 || strings.Contains(mistaken.Stderr, strings.TrimSpace(ci)) {
		t.Errorf("a key's value in place of its id gives %v", mistaken)
	}
	expect(t, as(admin, "key", "revoke", "builds"), 0, "revoked")
	expectOneLine(t, as(ci, "whoami"), 3, "has been revoked")

	file := user.Write("company.toml", fmt.Sprintf("url = %q\naudiences = [%q]\n[[rules]]\nclaims.groups = 'search'\ntenant = 'search'\nrole = 'viewer'\n", login.URL, issuer.Audience))
	expect(t, as(dev.Key, "issuer", "put", "company", file), 0, "stored company")
	expect(t, as(dev.Key, "issuer", "get", "company"), 0, "[[rules]]", "role = 'viewer'", "groups = 'search'")
	expect(t, as(dev.Key, "issuer", "list"), 0, "company", login.URL)
	token := login.Token(issuer.Audience, time.Hour, map[string]any{"groups": []string{"search"}, "email": "bob\x1b[2J"})
	expect(t, as(token, "whoami"), 0, "search", "viewer", "someone", "company")
	expectOneLine(t, as(login.Token(issuer.Audience, time.Hour, map[string]any{}), "whoami"), 3, "no rule")

	log := as(admin, "audit", "--since", "1h")
	if expect(t, log, 0, "bob", "RevokeKey", "CreateThread", "UpdateTenant", "refusal"); strings.Contains(log.Stdout, "\x1b") {
		t.Errorf("a claim reached the terminal as it was: %q", log.Stdout)
	}
	lines := as(admin, "audit", "--kind", "change", "--actor", "alice", "--limit", "2", "--json").Stdout
	if got := gjson.Get(lines, "..#.method").Raw; got != `["RevokeKey","UpdateKey"]` {
		t.Errorf("alice's last two changes are %s", got)
	}

	// A server that is started with a tenant's key left in the variable does not make that the operator's.
	dev.Signal(syscall.SIGTERM)
	dev.Wait()
	if mistaken := user.Run("dev", "--listen", "127.0.0.1:0", "--data-dir", user.Path("data")); mistaken.Code != 3 || !strings.Contains(mistaken.Stderr, "not promoted") {
		t.Errorf("with a tenant's key, dev gives %v", mistaken)
	}
	user.Env["SPINDLE_TOKEN"] = dev.Key
	dev = user.Dev()

	expectOneLine(t, as(dev.Key, "tenant", "delete", "search"), 2, "--yes")
	expect(t, as(dev.Key, "tenant", "delete", "search", "--yes", "--wait"), 0)
	expect(t, as(dev.Key, "tenant", "list", "--deleted"), 0, "search", "Z  20")
	expectOneLine(t, as(admin, "whoami"), 3, "not valid")
	expect(t, as(dev.Key, "issuer", "delete", "company"), 0)
}
