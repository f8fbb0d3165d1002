package main

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"

	"github.com/spindle/spindle/internal/cli"
	"github.com/spindle/spindle/internal/manual"
)

const checkout = "../.."

func allPages(t *testing.T) []*manual.Page {
	t.Helper()
	pages, err := manual.ReadAll(checkout)
	if err != nil || len(pages) == 0 {
		t.Fatalf("there are %d pages: %v", len(pages), err)
	}
	return pages
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages, anchors := allPages(t), map[string][]string{}
	for _, page := range pages {
		anchors[page.Path] = page.Anchors
	}
	for _, page := range pages {
		for _, link := range page.Links {
			if err := follow(page.Path, link, anchors); err != nil {
				t.Errorf("%s links to %s: %v", page.Path, link, err)
			}
		}
	}
}

func follow(from, link string, anchors map[string][]string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	file := from
	if target.Path != "" {
		file = filepath.Join(filepath.Dir(from), target.Path)
	}
	if _, err := os.Stat(file); err != nil || target.Fragment == "" || slices.Contains(anchors[file], target.Fragment) {
		return err
	}
	return fmt.Errorf("its headings are %q", anchors[file])
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme, err := manual.Read(checkout + "/README.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range allPages(t) {
		if name := strings.TrimPrefix(page.Path, checkout+"/"); path.Dir(name) == "docs" && !slices.Contains(readme.Links, name) {
			t.Errorf("README.md does not list %s", name)
		}
	}
}

// This covers what e2e/binary cannot run, the help's examples, and the commands within sentences.
func TestEveryCommandLineFitsTheTree(t *testing.T) {
	root := cli.Root()
	for _, page := range allPages(t) {
		for _, block := range page.In("sh") {
			if err := checkScript(root, block.Text); err != nil {
				t.Errorf("%s: %v", block.Place, err)
			}
		}
		for _, span := range page.Spans {
			if words := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(span)); len(words) > 1 && words[0] == "spindle" {
				if _, _, err := checkWords(root, words[1:]); err != nil {
					t.Errorf("%s: `%s`: %v", page.Path, span, err)
				}
			}
		}
	}
}

func TestAWrongCommandLineIsFound(t *testing.T) {
	for script, want := range map[string]string{
		`x=$(bin/spindle tenant crate a)`:        "crate",
		`A=1 spindle whoami --tenant a | cat`:    "--tenant",
		`sudo spindle run -z "a task"`:           "-z",
		`spindle agent put "$name" --server="a"`: "arg",
		`spindle whoami "`:                       "quote",
	} {
		if err := checkScript(cli.Root(), script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want an error with %q, got %v", script, want, err)
		}
	}
}

func checkScript(root *cobra.Command, script string) error {
	parsed, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return err
	}
	for node := range syntax.Preorder(parsed) {
		words := spindleArguments(script, node)
		if words == nil {
			continue
		}
		command, args, err := checkWords(root, words)
		if err == nil {
			err = command.ValidateArgs(args)
		}
		if err != nil {
			return fmt.Errorf("spindle %s: %w", strings.Join(words, " "), err)
		}
	}
	return nil
}

// spindleArguments returns those of a call of spindle as they are written, and nil for any other node.
func spindleArguments(script string, node syntax.Node) (words []string) {
	call, isCall := node.(*syntax.CallExpr)
	if !isCall {
		return nil
	}
	for _, word := range call.Args {
		words = append(words, script[word.Pos().Offset():word.End().Offset()])
	}
	if len(words) > 0 && words[0] == "sudo" {
		words = words[1:]
	}
	if len(words) < 2 || path.Base(words[0]) != "spindle" {
		return nil
	}
	return words[1:]
}

// checkWords finds a line's command, and checks its flags' names. Their values may be placeholders, so none is parsed.
func checkWords(root *cobra.Command, words []string) (command *cobra.Command, args []string, _ error) {
	root.InitDefaultCompletionCmd()
	command, rest, err := root.Find(words)
	if len(rest) > 0 && command.HasSubCommands() && rest[0] == strings.ToUpper(rest[0]) {
		return command, nil, nil // It stands for any of them.
	} else if err != nil {
		return nil, nil, err
	}
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	names := pflag.NewFlagSet("", pflag.ContinueOnError)
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		names.StringP(flag.Name, flag.Shorthand, "", "")
		names.Lookup(flag.Name).NoOptDefVal = flag.NoOptDefVal
	})
	// A sentence may end its command at a flag's name, which then takes this for its value.
	if err := names.Parse(append(rest, "--help")); err != nil {
		return nil, nil, err
	}
	if args = names.Args(); command.HasSubCommands() && len(args) > 0 {
		return nil, nil, fmt.Errorf("%s has no command %s", command.CommandPath(), args[0])
	}
	return command, args, nil
}
