package console_test

import (
	"flag"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

var picture = flag.String("picture", "", "save the README's picture as this `file`")

const (
	slugify = `#!/bin/sh
# Turns a title into a part of a URL.
slug=$(echo "$1" | tr 'A-Z' 'a-z' | tr -cs 'a-z0-9\n' '-')
echo "$slug"
`
	slugifyTests = `#!/bin/sh
try() { sleep "${PACE:-0}"; got=$(./slugify "$1"); [ "$got" = "$2" ] && ok=$((ok + 1)) || { echo "FAIL '$1': got '$got', want '$2'"; bad=1; }; }
try 'Hello World' hello-world
try 'Hello, World!' hello-world
try '2 Fast' 2-fast
echo "$ok of 3 passed"
exit ${bad:-0}
`
	slugifyFix = `*** Begin Patch
*** Update File: slugify
@@
-echo "$slug"
+slug=${slug#-}
+echo "${slug%-}"
*** End Patch`
)

// think takes as long as a model might, if a picture is being made.
func think(ms time.Duration) scripted.Part {
	if *picture == "" {
		ms = 0
	}
	return scripted.Delay(ms * time.Millisecond)
}

func (w *world) mendSlugify() string {
	used := func(input, cached, output int) scripted.Part {
		return scripted.Usage(scripted.Tokens{Input: input, Cached: cached, Output: output})
	}
	return w.script("The slugify tests fail on CI. Find out why, and fix it.",
		reply{think(520), scripted.Reasoning("Run the tests first, to see what fails."), think(610), scripted.Command("./test.sh"), used(9214, 8960, 64)},
		reply{think(740), scripted.Text("Punctuation at either end of a title leaves a hyphen behind. I will trim it."), think(1150), scripted.Patch(slugifyFix), used(9391, 9216, 187)},
		reply{
			think(480), scripted.Delta("**Fixed.** `slugify` now trims leading and trailing hyphens, "), think(520),
			scripted.Text("so `Hello, World!` becomes `hello-world`."), used(9622, 9344, 58),
		},
	)
}

func (w *world) showcase(t *testing.T) {
	m := w.newTeam(t, "platform", &spindlev1.Allowance{
		HostFolders: true, Budget: &spindlev1.TenantBudget{Usd: 2, Tokens: 5_000_000}, Quotas: &spindlev1.Quotas{RunningTurns: 20, StorageBytes: 1 << 30},
	})
	for name, description := range map[string]string{"ci-fixer": "Mends a failing job, and proves it with the tests", "reviewer": "Reads a change, and writes nothing"} {
		must(m.api.Agents.PutAgent(t.Context(), &spindlev1.PutAgentRequest{Name: name, Spec: &spindlev1.AgentSpec{
			Description: description, Settings: &spindlev1.Settings{DeveloperInstructions: description + ".", Limits: &spindlev1.Limits{ThreadUsd: 5}},
		}}))(t)
	}
	w.user.Write("site/slugify", slugify)
	w.user.Write("site/test.sh", slugifyTests)
	spec := &spindlev1.EnvironmentSpec{Source: &spindlev1.EnvironmentSpec_Upload{Upload: &spindlev1.UploadSource{
		Archive: must(w.user.Command("tar", "-C", w.user.Path("site"), "-c", ".").Output())(t),
	}}}
	if *picture != "" {
		spec.Env = map[string]string{"PACE": "0.25"}
	}
	m.start("Review the change to the retry policy", &spindlev1.CreateThreadRequest{NoEnvironment: true, Agent: &spindlev1.AgentChoice{Name: "reviewer"}})
	asking := m.start(w.script("Upgrade the linter, and mend what it finds", reply{
		scripted.Text("The new version is not in the cache, so I have to fetch it."),
		scripted.Call("exec_command", args{"cmd": "echo npm install --save-dev eslint@9", "sandbox_permissions": "require_escalated", "justification": "The registry is outside the sandbox."}),
	}), &spindlev1.CreateThreadRequest{Settings: &spindlev1.Settings{Attended: new(true)}, Labels: map[string]string{"repo": "web"}})
	threadID := m.start("", &spindlev1.CreateThreadRequest{
		Name: "Fix the slugify tests", Agent: &spindlev1.AgentChoice{Name: "ci-fixer"}, Settings: &spindlev1.Settings{Checks: []*spindlev1.Check{{Command: "./test.sh"}}},
		Labels:       map[string]string{"repo": "site", "job": "4812"},
		Environments: []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: spec}}},
	})
	m.ask(threadID, say(w.mendSlugify()))

	m.open(threadPath(threadID))
	m.sees(".call", "2 of 3 passed", "exit 1")
	m.sees("[id^=check]", "./test.sh", "passed")
	m.sees(".diff .added", "slug=${slug#-}")
	m.sees("#waterfall", "queue", "step 3", "./test.sh", "slugify", "between steps")
	m.await(`document.querySelectorAll("#waterfall rect.tool").length === 2 && document.querySelectorAll("#waterfall rect.failed").length === 1`)
	m.await(`document.querySelectorAll(".grid .m0, .grid .m1").length === 2`)
	m.sees("#inbox-count", "1")
	m.inspect("thread")
	if *picture != "" {
		m.do(chromedp.EmulateViewport(1240, 770, chromedp.EmulateScale(1.5)))
		m.shoot("light", *picture)
	}
	for name, path := range map[string]string{
		"threads": "/console/threads", "inbox": "/console/inbox", "agent": "/console/agents/ci-fixer", "explain": threadPath(threadID) + "/steps/2",
	} {
		m.open(path)
		m.inspect(name)
	}

	m.awaitFacts(threadID, 1)
	m.open("/console/charts?by=agent&period=1h")
	m.inspect("charts")
	m.press("#groups a", "ci-fixer")
	m.sees(".tiles", "Turns\n1\n", "97%\nof 28,227 tokens", "$0.0106")
	m.await(`document.querySelectorAll(".plot").length === 8 && document.querySelectorAll(".plot circle").length === 8`)
	m.keys("ga")
	m.sees(".rows li", "$0.0106\n1 turn")
	m.inspect("agents")

	// The command line says the same.
	user := *w.user
	user.Env = map[string]string{"SPINDLE_TOKEN": m.key(viewer), "SPINDLE_SERVER": w.dev.Address}
	contains(t, user.Run("waterfall", threadID).Stdout, "completed", "step 3", "exec_command", "▒", "first message")
	contains(t, user.Run("inbox").Stdout, asking, "Run this command?", "npm install")

	m.open(threadPath(asking))
	m.sees("#questions", "Run this command?", "The registry is outside the sandbox.", "full access")
	m.sees("#waterfall", "question", "First message")
	m.inspect("thread asking")
	m.keys("k" + kb.Tab) // To the last question, and its first button.
	m.await(`document.activeElement.innerText === "Approve" && getComputedStyle(document.activeElement).outlineStyle === "solid"`)
	m.keys(kb.Enter)
	m.sees(".call", "exit 0")
	m.sees(".notice", "on-call chose to accept.")
	m.misses("#questions", "")
}
