package binary_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/manual"
	"github.com/spindle/spindle/internal/scripted"
)

// A reader types the manual's blocks. Each is run unless its note says otherwise: see CONTRIBUTING.md.
type reader struct {
	*rig.User

	// host takes the place of the manual's local addresses, so that its ports are free and are the test's own.
	host string
}

const (
	manualRoot = "../.."
	quickStart = manualRoot + "/docs/quick-start.md"
	prompt     = "Allow? ["
	blockEnded = "END OF "
)

// TestTheManualsCommands follows the quick start, and then each other page on the server that it has started.
func TestTheManualsCommands(t *testing.T) {
	t.Parallel()
	pages, err := manual.ReadAll(manualRoot)
	must(t, err)
	first := slices.IndexFunc(pages, func(page *manual.Page) bool { return page.Path == quickStart })
	operator := newReader(t, loopback.NewNetwork().Host())
	operator.clone(t)
	operator.follow(t, pages[first], "")
	key := strings.TrimSpace(operator.Read("work/bin/quick-start/spindle.data/token"))

	setting, err := os.ReadFile("testdata/manual.sh")
	must(t, err)
	for _, page := range slices.Delete(pages, first, first+1) {
		if slices.ContainsFunc(page.In("sh"), manual.Block.Runs) {
			t.Run(strings.TrimPrefix(page.Path, manualRoot+"/"), func(t *testing.T) {
				r := newReader(t, operator.host)
				r.Env["SPINDLE_TOKEN"], r.Env["PATH"] = key, r.Env["PATH"]+":"+filepath.Dir(rig.Binary())
				r.follow(t, page, fmt.Sprintf("page=%s\n%s", filepath.Base(page.Path), setting))
			})
		}
	}
}

func newReader(t *testing.T, host string) reader {
	r := reader{User: rig.NewUser(t), host: host}
	r.UseModel(&scripted.Server{Respond: obliging})
	r.Env["SPINDLE_SERVER"], r.Env["NO_COLOR"] = host+":7480", "1"
	// A block that would reach another host fails.
	r.Env["https_proxy"], r.Env["no_proxy"] = "http://"+takenAddress(t), host
	r.Env["http_proxy"] = r.Env["https_proxy"]
	return r
}

// obliging is the model of local runs. It answers with its task, which can thus fit a schema, and finds any goal reached.
func obliging(r *scripted.Request) scripted.Reply {
	if strings.Contains(r.UserText(), "toward the goal") && r.Step() == 0 {
		return scripted.Reply{scripted.Call("update_goal", map[string]any{"status": "complete"})}
	}
	return scripted.Reply{scripted.Text(r.UserText())}
}

// clone gives the reader what the quick start uses of a checkout in which `make demo` has run.
func (r reader) clone(t *testing.T) {
	for _, folder := range []string{"examples/quick-start", "internal/demo/sample"} {
		must(t, os.CopyFS(r.Path("work/"+folder), os.DirFS(filepath.Join(manualRoot, folder))))
	}
	const script = "work/examples/quick-start/script.toml"
	r.Write(script, readRepository(t, "e2e/binary/testdata/manual.toml")+r.Read(script))
	r.Write("work/go.mod", "module quickstart\n\ngo 1.26\n")
	r.Write("work/bin/spindle", fmt.Sprintf("#!/bin/sh\n[ $1 != dev ] || set -- \"$@\" --listen %s:7480\nexec %s \"$@\"\n", r.host, rig.Binary()))
	settings, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT", "GOCACHE", "CGO_ENABLED").Output()
	must(t, err)
	values := strings.Split(string(settings), "\n")
	r.Env["PATH"], r.Env["GOCACHE"], r.Env["CGO_ENABLED"], r.Env["GOPROXY"] = values[0]+"/bin:"+r.Env["PATH"], values[1], values[2], "off"
}

var localHost = regexp.MustCompile(`127\.0\.0\.[12]|localhost`)

// follow runs a page's blocks in one shell, after a setting, at a terminal where it answers yes. A block that keeps running gets a shell of its own.
func (r reader) follow(t *testing.T, page *manual.Page, setting string) {
	var typed []manual.Block
	script := localHost.ReplaceAllString(setting, r.host)
	for _, block := range page.Blocks {
		switch block.Text = localHost.ReplaceAllString(block.Text, r.host); {
		case block.File() != "":
			r.Write("work/"+block.File(), block.Text)
		case block.Language != "sh" || !block.Runs():
		case block.KeepsRunning():
			server := rig.Start(t, r.Command("bash", "-ec", "exec "+block.Text))
			t.Cleanup(server.PressCtrlC)
			server.Await("is ready at")
		default:
			typed, script = append(typed, block), script+block.Text+"echo "+blockEnded+block.Place+"\n"
		}
	}
	shell := openTerminal(t, r.Command("bash", "-euo", "pipefail", "-c", script))
	for answered := 0; shell.more(); {
		if prompts := strings.Count(shell.shown, prompt); prompts > answered {
			answered = prompts
			shell.press("y\n")
		}
	}
	rest := shell.shown
	for _, block := range typed {
		output, after, ended := strings.Cut(rest, blockEnded+block.Place+"\n")
		if rest = after; !ended {
			t.Fatalf("%s fails:\n%s\n%s", block.Place, block.Text, output)
		}
		expect(t, rig.Result{Stdout: output}, 0, block.Prints()...)
	}
	shell.expectExit(0)
}

// examples returns a page's blocks in one language.
func examples(t *testing.T, name, language string) []manual.Block {
	t.Helper()
	page, err := manual.Read(filepath.Join(manualRoot, "docs", name))
	must(t, err)
	return page.In(language)
}
