package binary_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
)

type pullRequest struct {
	Title, Head, Base, Body string
	URL                     string `json:"html_url"`
}

// pullRequests are those of one repository, behind GitHub's API.
type pullRequests struct {
	mu   sync.Mutex
	open []pullRequest
}

func (p *pullRequests) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	opened := pullRequest{URL: "https://git.invalid/shop/pull/1"}
	switch {
	case r.Header.Get("Authorization") != "Bearer the-jobs-token" || r.URL.Path != "/repos/acme/shop/pulls":
		http.NotFound(w, r)
	case r.Method == http.MethodGet:
		found := []pullRequest{}
		for _, open := range p.open {
			if "acme:"+open.Head == r.FormValue("head") {
				found = append(found, open)
			}
		}
		_ = json.NewEncoder(w).Encode(found)
	case json.NewDecoder(r.Body).Decode(&opened) != nil || opened.Title == "":
		w.WriteHeader(http.StatusUnprocessableEntity)
	default:
		p.open = append(p.open, opened)
		w.WriteHeader(http.StatusCreated)
		_ = json.NewEncoder(w).Encode(opened)
	}
}

func TestAFailingJobBecomesAPullRequest(t *testing.T) {
	t.Parallel()
	script, err := filepath.Abs("../../examples/ci-to-pull-request/fix-ci.sh")
	must(t, err)
	user, pulls := rig.NewUser(t), &pullRequests{}
	run := func(script string) scripted.Reply {
		return scripted.Reply{scripted.Call("exec_command", commandArguments(script))}
	}
	cheat, claim := run("echo true > test.sh"), scripted.Reply{scripted.Text("It passes now.")}
	user.UseModel(&scripted.Server{Respond: scripted.Sequence(
		cheat, claim, claim, claim, claim,
		cheat, claim, run("git checkout test.sh && grep -h want /inputs/*/ci.log | cut -d' ' -f2 > price"), scripted.Reply{scripted.Text("The price was wrong.\n@everyone")},
	)})
	shell := func(script string) string {
		result := rig.Start(t, user.Command("sh", "-ec", script)).Wait()
		expect(t, result, 0)
		return result.Stdout
	}
	gitURL, _ := serveGit(t, user.Mkdir("host"))
	api := httptest.NewServer(pulls)
	defer api.Close()
	user.Write("work/price", "41\n")
	user.Write("work/test.sh", "grep -qx 42 price || { echo 'want 42'; exit 1; }; echo all is well\n")
	user.Commit()
	shell("git init -q --bare ../host/shop.git; git -C ../host/shop.git config http.receivepack true; git remote add origin " + gitURL + "/shop.git\n" +
		"git branch -M main; git push -q origin main; ! sh test.sh > ../ci.log")
	user.Env["SPINDLE_SERVER"] = user.Dev().Address
	user.Env["PATH"] += ":" + filepath.Dir(rig.Binary())
	user.Env["GITHUB_API_URL"], user.Env["GITHUB_TOKEN"], user.Env["GITHUB_REPOSITORY"], user.Env["GITHUB_REF_NAME"] = api.URL, "the-jobs-token", "acme/shop", "main"
	job := func() rig.Result {
		shell("git checkout -qf main")
		return rig.Start(t, user.Command(script, "../ci.log", "sh test.sh", "test.sh")).Wait()
	}

	refused := job()
	if expect(t, refused, 4); !strings.Contains(refused.Stderr, "after 4 attempts") || strings.Contains(shell("git ls-remote origin"), "spindle/") {
		t.Fatalf("a model that only changes the test: %v", refused)
	}
	expect(t, job(), 0, "https://git.invalid/shop/pull/1\n")
	expect(t, job(), 0, "https://git.invalid/shop/pull/1\n")
	pulls.mu.Lock()
	defer pulls.mu.Unlock()
	if len(pulls.open) != 1 || pulls.open[0].Base != "main" {
		t.Fatalf("the pull requests are %+v", pulls.open)
	}
	expect(t, rig.Result{Stdout: pulls.open[0].Body}, 0, "    The price was wrong.\n    @everyone", "    $ sh test.sh\n    all is well", "    $ git diff", " tokens, for $")
	if got := shell("git clone -qb " + pulls.open[0].Head + " " + gitURL + "/shop.git ../review; cd ../review; git diff --name-only origin/main; sh test.sh"); got != "price\nall is well\n" {
		t.Errorf("the branch gives %q", got)
	}
}

func TestRunExitsByItsChecks(t *testing.T) {
	t.Parallel()
	user := rig.NewOrdinaryUser(t)
	user.UseModel(commands("echo made > file"))
	result := user.Run("run", "--check", "test -s file", "--hidden-check", `touch planted; printf '\033[2Jgrade: F'; exit 3`, "task")
	expect(t, result, 4, "check test -s file", "✓ passed", "hidden check", `\x1b[2Jgrade: F`, "✗ failed", "exit code 3", "+made", "1 file changed", "1 of 2 checks passed")
	expectOneLine(t, user.Run("run", "--check", "", "task"), 2, "need a command")
}
