package executor_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

const hushedFiles = `mkdir -p app/deep conf/keys vault; for f in .env app/deep/.env conf/keys/id vault/real; do echo hush >$f; done
echo open >app/main; ln -s ../vault/real app/.env; ln -s conf settings`

// inBothKinds gives a test a managed workspace and a bound one, each with the files that a script makes.
func inBothKinds(t *testing.T, script string, test func(*testing.T, agent)) {
	dir := privateDir(t)
	n := start(t, executor.Config{AllowDirs: []string{dir}})
	for name, spec := range map[string]*spindlev1.EnvironmentSpec{"managed": nil, "bound": bound(dir)} {
		t.Run(name, func(t *testing.T) {
			a := n.agent(spec)
			a.run(script)
			a.finish()
			a.close(false)
			a.turn += "-next"
			test(t, a.attach(a.epoch+1))
		})
	}
}

func TestDeniedPathsHoldWithAnyGrant(t *testing.T) {
	t.Parallel()
	inBothKinds(t, hushedFiles, func(t *testing.T, a agent) {
		root := a.workspace.GetEnvironment().GetRoot()
		for _, mode := range []spindlev1.SandboxMode{spindlev1.SandboxMode_SANDBOX_MODE_READ_ONLY, spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS} {
			a.permissions = &spindlev1.Permissions{
				SandboxMode: mode, DeniedPaths: []string{"**/.env", "settings/keys/**", "/no/such/path"}, WritablePaths: []string{root + "/conf/keys/id"},
			}
			for _, attempt := range []string{
				"cat .env", "cat app/deep/.env", "cat vault/real", "cat conf/keys/id", "ls conf/keys", "echo x >.env", "rm .env", "mv .env moved",
				"ln .env linked", "mv conf other", "mv conf/keys conf/other", "rm settings", "mv vault other", "rm app/.env", "chmod 700 conf/keys",
			} {
				a.fails(attempt, "")
			}
			a.prints("cat app/main; grep -rs hush . || echo none", "open\nnone")
		}
		a.run("mv app/deep app/deeper; echo changed >app/main; touch conf/new")
		if finished := a.finish(); finished.GetFilesChanged() != 2 || strings.Contains(string(finished.GetPatch()), "hush") {
			t.Errorf("the diff is %s", finished)
		}
		a.permissions = nil
		a.prints("cat .env app/deeper/.env", "hush\nhush")
	})
}

func TestADeniedFileCannotBeCarriedOutOfSight(t *testing.T) {
	t.Parallel()
	const deep = `d=$(printf %0200d 0); for i in $(seq 25); do mkdir up; mv top up/$d; mv up top; done`
	inBothKinds(t, "mkdir odd top shut; for d in odd top shut; do echo hush >$d/.env; done; mv odd $'odd\\xff'; chmod 0 shut; "+deep, func(_ *testing.T, a agent) {
		a.permissions = &spindlev1.Permissions{DeniedPaths: []string{"**/.env"}}
		a.prints(`chmod 700 shut 2>/dev/null; find . -name .env -execdir cat {} \; 2>/dev/null; echo none`, "none")
	})
}

func TestAReplacedFileIsDeniedAgain(t *testing.T) {
	t.Parallel()
	dir := privateDir(t)
	onHost(t, dir, "umask 022; mkdir project docs; echo hush >project/.env; echo hush >docs/key; echo open >docs/page; ln -s docs also")
	a := start(t, executor.Config{AllowDirs: []string{dir + "/project", dir + "/docs"}}).agent(bound(dir + "/project"))
	a.permissions = &spindlev1.Permissions{DeniedPaths: []string{".env", dir + "/docs/k*"}, ReadablePaths: []string{dir + "/also"}}
	a.prints("cat "+dir+"/also/page", "open")
	a.fails("cat .env || cat "+dir+"/also/key || cat "+dir+"/docs/key", "")
	onHost(t, dir, "echo newer >project/saved; mv project/saved project/.env")
	a.fails("cat .env", "Permission denied")
}

func TestReadOnlyPathsYieldToAGrant(t *testing.T) {
	t.Parallel()
	inBothKinds(t, "mkdir -p ci/jobs/made src; echo v1 >src/go.sum", func(_ *testing.T, a agent) {
		root := a.workspace.GetEnvironment().GetRoot()
		a.permissions = &spindlev1.Permissions{ReadOnlyPaths: []string{"ci/jobs", "*/go.sum"}, WritablePaths: []string{root + "/ci/jobs/made"}}
		a.prints("touch ci/other ci/jobs/made/f src/new; cat src/go.sum", "v1")
		for _, attempt := range []string{"touch ci/jobs/f", "echo v2 >src/go.sum", "rm src/go.sum", "mv ci other", "mv src other"} {
			a.fails(attempt, "")
		}
		a.permissions.WritablePaths = []string{root + "/ci/jobs"}
		a.run("touch ci/jobs/f")
		a.permissions.SandboxMode = spindlev1.SandboxMode_SANDBOX_MODE_DANGER_FULL_ACCESS
		a.run("echo v2 >src/go.sum")
	})
}

func TestTooManyDeniedFilesAreRefused(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	dir := privateDir(t)
	for i := range 1100 {
		check(t, os.WriteFile(fmt.Sprintf("%s/%d.pem", dir, i), nil, 0o644))
	}
	a := start(t, executor.Config{AllowDirs: []string{dir}}).agent(bound(dir))
	a.permissions = &spindlev1.Permissions{DeniedPaths: []string{"*.pem"}}
	wantCode(t, a.send(a.request("true")).err, codes.InvalidArgument, "more than 1024")
	a.permissions.DeniedPaths = []string{"??.pem"}
	a.fails("cat 10.pem", "Permission denied")
}

func TestThePolicyChoosesVariables(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{Env: map[string]string{"X_OPERATOR": "1"}}).
		agent(&spindlev1.EnvironmentSpec{Env: map[string]string{"X_Token": "1", "X_PLAIN": "1", "TMPDIR": "/tmp"}})
	for want, policy := range map[string]*spindlev1.ShellEnvironmentPolicy{
		"TMPDIR X_OPERATOR X_PLAIN X_Token": nil,
		"TMPDIR X_OPERATOR X_PLAIN":         {IgnoreDefaultExcludes: new(false)},
		"TMPDIR":                            {Inherit: spindlev1.Inherit_INHERIT_CORE},
		"X_SET":                             {Inherit: spindlev1.Inherit_INHERIT_NONE, Set: map[string]string{"X_SET": "1"}},
		"X_PLAIN X_Token":                   {Exclude: []string{"x_op*"}, Set: map[string]string{"TMPDIR": "/"}, IncludeOnly: []string{"X_*"}},
	} {
		request := a.request(`test "$HOME$HTTPS_PROXY" && echo $(env | grep -Eo '^(X_\w+|TMPDIR)' | sort) $CODEX_THREAD_ID`)
		request.Scope.Variables = policy
		if got := strings.TrimSpace(a.send(request).text()); got != want+" "+a.thread {
			t.Errorf("%v gives %q", policy, got)
		}
	}
}
