package rules_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/rules"
	"github.com/spindle/spindle/internal/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const sample = `
GIT = ["git"]
def ask(words):
    prefix_rule(pattern = words, decision = "prompt")

prefix_rule(pattern = GIT, match = ["git status", ["/opt/git/bin/git", "log"]], not_match = ["gitk", "/usr/bin/git log"])
prefix_rule(GIT + [["push", "send-email"]], "forbidden", justification = "CI publishes")
[ask(["npm", verb]) for verb in ["publish", "login"]]
for tool in ["ls", "wc"]:
    prefix_rule(pattern = [tool], justification = None)
host_executable(name = "git", paths = ["/opt/git/bin/git"])
network_rule(host = "ads.test", protocol = "https", decision = "deny")
network_rule(host = "docs.test", protocol = "https", decision = "allow")
`

func compiled(t testing.TB) rules.Book {
	set, err := rules.CompileUntrusted(rules.File{Name: "a.rules", Text: sample})
	if err != nil || !slices.Equal(set.DeniedHosts, []string{"ads.test"}) || !slices.Equal(set.AllowedHosts, []string{"docs.test"}) || len(set.Warnings) != 0 {
		t.Fatal(set, err)
	}
	return rules.NewBook(set.Rules)
}

func TestTheStrictestDecisionWins(t *testing.T) {
	all := compiled(t)
	for want, scripts := range map[spindlev1.RuleDecision][]string{
		rules.Allow: {"git status", "git log | wc -l && ls", "/opt/git/bin/git log", "/usr/bin/ls", `git commit -m "it's \"push\""`, "ls # git push", "ls 'git push'"},
		rules.Undecided: {
			"", "make", "ls; make", "ls > x", "ls $(id)", "A=1 ls", "ls &", "(ls)", "./ls", "/tmp/ls", "/usr/bin/git log", "/usr/bin/../../tmp/ls", "ls *",
			"bash -c ls", "echo git push", "command -v npm publish", "cat <<E\ngit push\nE", "npm", "npm test $X", `"$PYTHON" x.py`, "env | grep git", "find . -name git push",
		},
		rules.Prompt: {"npm publish", "ls && npm login", "git $VERB", "G=git; $G push", `"$(which git)" push`, "echo push | xargs git", "git p*sh", "git {push,}", `git $'\x70ush'`, "ls 'unclosed", `sh -c "git $X"`, strings.Repeat("eval ", 20) + "ls"},
		rules.Forbidden: {
			"git push", "npm publish; git push", "/tmp/git push", `g\it "pu"'sh'`, "if true; then git push; fi", "echo $(git push)", "f() { git push; }",
			"A=1 env -u B C=2 timeout 5 git push", `bash -lc 'cd x && git push'`, "sh <<'E'\ngit push\nE", `bash <<< "git push"`, `eval git push`, "env -S 'git push'",
			`trap -- 'git push' EXIT`, `find . -exec git push \;`, "cat <(git send-email)", "git push >/dev/null 2>&1 &", "git \\\n push",
		},
	} {
		for _, source := range scripts {
			if got := all.Judge(source); got.Decision != want || (got.Reason == "") != (want == rules.Undecided) {
				t.Errorf("%q gives %v, want %v", source, got, want)
			}
		}
	}
	if got, want := all.Judge("git push").Reason, "it matches the rule for `git push|send-email` in a.rules:7 (CI publishes)"; got != want {
		t.Errorf("the reason is %q", got)
	}
}

func TestTypedTextCountsIfItNamesARestrictedProgram(t *testing.T) {
	for typed, want := range map[string]spindlev1.RuleDecision{
		"git push\r": rules.Forbidden, "git push\n(": rules.Prompt, "for b in x; do git push\n": rules.Prompt, "print('a')\n": rules.Undecided, "git status\n": rules.Undecided,
	} {
		if got := compiled(t).JudgeTyped(typed); got.Decision != want {
			t.Errorf("%q gives %v", typed, got)
		}
	}
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	for source, want := range map[string]string{
		`prefix_rule(pattern = ["a"]`:                                         "got end of file",
		`prefix_rule(pattern = [])`:                                           "the pattern is empty",
		`prefix_rule(pattern = "git push")`:                                   "got string, want list",
		`prefix_rule(pattern = ["a", []])`:                                    "a list is empty",
		`prefix_rule(pattern = ["a", [["b"]]])`:                               "got a list, want a string",
		`prefix_rule(pattern = ["a"], decision = "deny")`:                     "use allow, prompt or forbidden",
		`prefix_rule(pattern = ["a"], verdicts = "forbidden")`:                "unexpected keyword",
		`prefix_rule(pattern = ["a"], match = ["b"])`:                         "is in match, and does not match",
		`prefix_rule(pattern = ["a"], not_match = ["a b"])`:                   "is in not_match, and does match",
		`prefix_rule(pattern = ["a"], justification = "x" * 2000)`:            "justification",
		`host_executable(name = "git", paths = ["git"])`:                      "not an absolute path",
		`prefix_rules(pattern = ["a"])`:                                       "undefined",
		`load("other.rules", "x")`:                                            "load",
		`[prefix_rule(pattern = [str(i)]) for i in range(5000)]`:              "more than 4096 rules",
		`[None for i in range(1 << 30)]`:                                      "too many steps",
		`[prefix_rule(pattern = ["x" * 60000] * 200) for i in range(1 << 9)]`: "more than 4 MiB",
	} {
		if set, err := rules.Compile(rules.File{Name: "a.rules", Text: "\n" + source}); err == nil || set.Rules != nil ||
			!strings.HasPrefix(err.Error(), "a.rules:2") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", source, err, want)
		}
	}
	if _, err := rules.Compile(rules.File{Name: "a.rules", Text: strings.Repeat("#", rules.MaxFileBytes+1)}); err == nil {
		t.Error("a file past the limit is taken")
	}
}

func TestAProjectsFileCannotGrow(t *testing.T) {
	const sixteen = `n = ["", "", "", "", "", "", "", "", "", "", "", "", "", "", "", ""]` + "\n"
	for source, want := range map[string]string{
		`x = "a" * 1000000000`:        "may use only",
		`x = "a".replace("a", "aa")`:  "may use only",
		`x = list(range(1000000000))`: "may use only",
		"x = ['a']\nx += x":           "may use only",
		`x = {k: k for k in ["a"]}`:   "may use only",
		"def f(*a):\n  return a":      "may use only",
		"a = ['a']\n" + strings.Repeat("a=a+a\n", 16) + "prefix_rule([a])": "more than 256 words",
		"def f():\n  f()\nf()":                      "recursively",
		"x = 'a'\n" + strings.Repeat("x=x+x\n", 64): "has joined more than",
		sixteen + "x = [[] for a in n for b in n for c in n for d in n for e in n for f in n]": "too many steps",
		"x = " + strings.Repeat("[", 60_000):                                                   "a.rules:1",
	} {
		if _, err := rules.CompileUntrusted(rules.File{Name: "a.rules", Text: source}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want %s", source, err, want)
		}
	}
}

func TestOnlyANarrowPrefixIsOffered(t *testing.T) {
	for prefix, want := range map[string]bool{
		"go test": true, "make": true, "git commit": true, "python3 -m pytest": true, "bash build.sh": true,
		"git": false, "rm -rf": false, "python3.12": false, "/bin/bash -lc": false, "sudo": false, "env bash": false, "node -e": false,
	} {
		if got := rules.Offerable(strings.Fields(prefix), prefix+" x"); got != want {
			t.Errorf("%s: got %v", prefix, got)
		}
	}
	if rules.Offerable([]string{"go", "test"}, "go test && make") || rules.Offerable([]string{"go"}, "go test $(make)") {
		t.Error("a prefix is offered that does not cover its script")
	}
}

// Bash is the judge: whatever is taken for a known word is the word that it passes on.
func TestKnownWordsAreBashsOwn(t *testing.T) {
	piece := rapid.SampledFrom([]string{"a", "b", `\`, `\\`, `"`, `'`, "$", "$'", "*", "[", "]", "{", "}", ",", "~", "=", ":", "..", "1", " ", "!", "#", "é"})
	var sources, wanted []string
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			source := "show " + strings.Join(rapid.SliceOfN(piece, 1, 8).Draw(t, "pieces"), "") + " end"
			if commands := script.Sequence(source); len(commands) == 1 {
				sources, wanted = append(sources, source), append(wanted, strings.Join(commands[0][1:], "|"))
			}
		}
	})
	bash := exec.CommandContext(t.Context(), "bash")
	bash.Stdin = strings.NewReader("shopt -s nullglob; IFS='|'; show() { printf '%s\\n' \"$*\"; }\n" + strings.Join(sources, "\n"))
	out, err := bash.CombinedOutput()
	got := strings.Split(string(out), "\n")
	if err != nil || len(sources) < 300 || len(got) != len(sources)+1 {
		t.Fatalf("%d scripts gave %d lines: %v", len(sources), len(got), err)
	}
	for i, source := range sources {
		if got[i] != wanted[i] {
			t.Errorf("%s: bash has %s, and we have %s", source, got[i], wanted[i])
		}
	}
}

func FuzzJudge(f *testing.F) {
	f.Add(`env sh -c "git push" <<E`)
	all := compiled(f)
	f.Fuzz(func(t *testing.T, source string) {
		if all.Judge("git push\n"+source).Decision < rules.Prompt {
			t.Errorf("%q hides the command before it", source)
		}
	})
}

func BenchmarkJudge(b *testing.B) {
	for _, count := range []int{100, 1000} {
		set, err := rules.Compile(rules.File{Text: fmt.Sprintf(`[prefix_rule(["tool%%d" %% i, "x"], ["allow", "prompt"][i %% 2]) for i in range(%d)]`, count)})
		if err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for book := rules.NewBook(set.Rules); b.Loop(); {
				book.Judge("cd service && go test ./... | tail -20")
			}
		})
	}
}
