package secret

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/outbound"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const value = "hunter2-hunter2"

func parse(t *testing.T, text string) *spindlev1.Secret {
	t.Helper()
	s := new(spindlev1.Secret)
	if err := prototext.Unmarshal([]byte(text), s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestCheck(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	const site = `use {hosts {hosts: "a.test"}}`
	for _, c := range []struct{ secret, value, want string }{
		{site, strings.Repeat("x", MaxValueBytes), ""},
		{site, strings.Repeat("x", MaxValueBytes+1), "8192 bytes"},
		{site, "12345678", ""},
		{site, "1234567", "at least 8"},
		{site, value + "\r\nX-Other: 1", "one line"},
		{site, value + " ", "no space"},
		{``, value, "needs a use"},
		{`name: "https_proxy" ` + site, value, "another name"},
		{`use {hosts {hosts: ["*.example.com", "**.me.github.io", "github.io", "*.corp.internal:8443"]}}`, value, ""},
		{`use {hosts {hosts: "*:443"}}`, value, "anyone can"},
		{`use {hosts {hosts: "*.co.uk"}}`, value, "anyone can"},
		{`use {hosts {hosts: "**.github.io"}}`, value, "anyone can"},
		{`use {hosts {hosts: "https://a.test"}}`, value, `"https://a.test"`},
		{`thread_id: "t" use {hosts {hosts: "a.test" agents: "a"}}`, value, "no agents"},
		{`thread_id: "t" use {provider {id: "p"}}`, value, "whole tenant"},
		{`use {provider {id: "p"}}`, "", "empty"},
		{`use {provider {id: "p" own {base_url: "https://a.test/v1?api-version=1"}}}`, "", ""},
		{`use {provider {id: "p" own {base_url: "https://a:hunter2@a.test"}}}`, "", "no password"},
		{`use {provider {id: "p" own {base_url: "https://a.test?key=hunter2"}}}`, "", "no query"},
		{`use {provider {id: "p" own {base_url: "file:///etc"}}}`, "", "http:// or https://"},
		{`use {provider {id: "p" own {base_url: "https://a.test" wire_api: "chat" websockets: true}}}`, "", "WebSockets"},
	} {
		err := Check(parse(t, c.secret), c.value)
		if got := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %v, want %q", c.secret, err, c.want)
		}
	}
}

func TestWhichSecretsGoWhere(t *testing.T) {
	t.Parallel()
	set := func(texts ...string) (set Set) {
		for _, text := range texts {
			set = append(set, New(parse(t, text), value))
		}
		return set
	}
	tenants := set(
		`name: "API" use {hosts {hosts: ["a.test", "a.test:8443"]}}`, `name: "GIT" use {hosts {hosts: "a.test" username: "ada"}}`,
		`name: "HIDDEN" use {hosts {hosts: "a.test"}}`, `name: "RELEASE" use {hosts {hosts: "*.a.test" agents: "releaser"}}`)
	own := set(`name: "HIDDEN" thread_id: "t" use {hosts {hosts: "b.test"}}`, `name: "MINE" thread_id: "t" use {hosts {hosts: "a.test"}}`)
	for _, c := range []struct {
		own                      Set
		agent, target, at, login string
	}{
		{nil, "", "a.test", "[API GIT HIDDEN]", "GIT"},
		{own, "", "a.test", "[MINE API GIT]", "MINE"},
		{nil, "", "a.test:8443", "[API]", "API"},
		{nil, "", "a.test:22", "[]", "<nil>"},
		{nil, "other", "x.a.test", "[]", "<nil>"},
		{nil, "releaser", "x.a.test", "[RELEASE]", "RELEASE"},
	} {
		target, _ := outbound.ParseTarget(c.target, 443)
		has, login := tenants.ForThread(c.own, c.agent), "<nil>"
		if s := has.Login("https", target); s != nil {
			login = fmt.Sprintf("%#v", s)
		}
		if at := fmt.Sprintf("%+v", has.At(target)); at != c.at || login != c.login || has.Login("http", target) != nil {
			t.Errorf("%s for %q: got %s and the login %s", c.target, c.agent, at, login)
		}
	}
}
