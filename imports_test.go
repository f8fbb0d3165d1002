package spindle_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/spindle/spindle/"

// A boundary says what the packages that match `of` may not depend on, directly
// or through others. A colon stands for the module. Tests are free to cross it.
type boundary struct{ of, never, why string }

var boundaries = []boundary{
	{`^:services/orchestrator`, `^:services/(sampler|executor|metadata)`, "services share contracts, not code"},
	{`^:services/sampler`, `^:services/(orchestrator|executor|metadata)`, "services share contracts, not code"},
	{`^:services/executor`, `^:services/(orchestrator|sampler|metadata)`, "services share contracts, not code"},
	{`^:services/metadata`, `^:services/(orchestrator|sampler|executor)`, "services share contracts, not code"},
	{`^:services/`, `^:(frontends/|client$|internal/(cli|cluster)$)`, "dependencies point inward"},
	{`^:services/orchestrator`, `^:internal/(config|scripted)$`, "the orchestrator holds no provider key"},
	{`^:services/executor`, `jackc/pgx|nats-io|^:proto/spindle/sampler`, "the executor talks to no database, bus or model"},
	{`^:services/sampler`, `jackc/pgx|nats-io|^:proto/spindle/executor`, "the sampler knows no turns or tools"},
	{`^:services/orchestrator/internal/(thread|prompt|timing|permission)$`, `jackc/pgx|nats-io|/internal/(store|session|turn|sandbox|model)$`, "what the log means needs no I/O"},
	{`^:services/orchestrator/internal/(turn|session)$`, `/internal/features/`, "the loop knows no feature"},
	{`^:services/orchestrator/internal/features/`, `/internal/(store|session|turn|api)$`, "a feature never gets the session"},
	{`^:(frontends/|client$)`, `^:services/|^:proto/spindle/(sampler|executor|metadata)|jackc/pgx|nats-io`, "clients reach no further than the public API"},
	{`^:client$`, `^:internal/`, "the client is for other modules too"},
	{`^:proto/`, `^:(services|internal|frontends)/`, "contracts stand alone"},
	{`^:cmd/`, `^(testing|:e2e/.*|:bench)$|pgtest$|natstest$|captest$`, "the binary holds no test code"},
}

func TestImportBoundaries(t *testing.T) {
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range boundaries {
		of, never, matched := regexp.MustCompile(b.of), regexp.MustCompile(b.never), false
		for line := range strings.Lines(strings.ReplaceAll(string(listing), module, ":")) {
			names := strings.Fields(line)
			if !of.MatchString(names[0]) {
				continue
			}
			matched = true
			for _, dependency := range names[1:] {
				if never.MatchString(dependency) {
					t.Errorf("%s depends on %s, but %s", names[0], dependency, b.why)
				}
			}
		}
		if !matched {
			t.Errorf("no package matches %s", b.of)
		}
	}
}

// The services build only for Linux. `make test-dist` compiles the client, which takes too long for here.
func TestTheClientForMacOSHasNoService(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "./cmd/spindle")
	list.Env = append(os.Environ(), "GOOS=darwin")
	dependencies, err := list.Output()
	if err != nil || strings.Contains(string(dependencies), module+"services/") {
		t.Errorf("a file of internal/cli that needs a service lacks `//go:build linux` (%v)", err)
	}
}
