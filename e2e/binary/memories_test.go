package binary_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

func TestSearchingAndRememberingFromAUsersConfig(t *testing.T) {
	t.Parallel()
	user := rig.NewUser(t)
	user.UseModel(&scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Reply{scripted.Text("done")}
		}
		return scripted.Reply{scripted.CallIn("web", "run", `{"search_query": [{"q": "tabs"}]}`), scripted.CallIn("memories", "add_ad_hoc_note", `{"note": "Tabs, always."}`)}
	}})
	searx := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"results": [{"url": "https://style.test/tabs", "title": "On\u001b tabs"}, {"url": "https://other.test/"}]}`)
	}))
	defer searx.Close()
	config := user.Write("conf/config.toml", "searxng_url = '"+searx.URL+"'\nweb_search = 'live'\nfeatures.memories = true\ntools.web_search.allowed_domains = ['style.test']\n")
	dev := user.Dev("--allow-dir", user.Cwd, "--config", config)
	run := func(args ...string) rig.Result { return user.Run(append(args, "--server", dev.Address)...) }

	shown := run("run", "task")
	if expect(t, shown, 0, "Search the web: tabs", "https://style.test/tabs"); strings.Contains(shown.String(), "other.test") || strings.Contains(shown.Stdout+shown.Stderr, "\x1b") {
		t.Errorf("too much is shown: %v", shown)
	}
	listed := run("memory", "list", "-")
	expect(t, listed, 0, "note", "Tabs, always.")
	id := strings.Fields(listed.Stdout)[5]
	expect(t, run("memory", "get", id), 0, "Tabs, always.")
	expect(t, run("memory", "reset", "another"), 0, "deleted 0")
	expect(t, run("memory", "delete", id), 0)
	expectOneLine(t, run("memory", "get", id), 2, "memory", id)
	expectOneLine(t, run("memory", "reset", ""), 2, "name is empty")
}
