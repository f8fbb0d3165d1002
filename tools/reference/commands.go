package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spindle/spindle/internal/manual"
)

// commonFlags are described once, and only named by the commands that have them as `thread get` does.
var commonFlags = []string{"server", "json"}

type commandWriter struct {
	*page

	common *pflag.FlagSet
}

func commandPage(root *cobra.Command) string {
	plain, _, _ := root.Find([]string{"thread", "get"}) // Without it, each command describes all its flags.
	w := commandWriter{newPage("Command reference", "the commands in internal/cli"), pflag.NewFlagSet("", pflag.ContinueOnError)}
	for _, name := range commonFlags {
		if flag := plain.LocalFlags().Lookup(name); flag != nil {
			w.common.AddFlag(flag)
		}
	}
	w.paragraph("This is what `spindle COMMAND --help` says. [The command line](commands.md) has what commands share, such as servers, keys and exit codes.")
	for _, group := range root.Groups() {
		w.table(index(root, group.ID), strings.TrimSuffix(group.Title, ":"), "")
	}
	w.table(index(root, ""), "Commands", "")
	w.paragraph("Most commands that call a server have these flags:")
	w.flags(w.common, nil)
	for _, command := range available(root) {
		w.command(command, "##")
	}
	return w.String()
}

func available(parent *cobra.Command) []*cobra.Command {
	return slices.DeleteFunc(slices.Clone(parent.Commands()), func(c *cobra.Command) bool { return !c.IsAvailableCommand() })
}

func index(root *cobra.Command, group string) (rows [][]string) {
	for _, command := range available(root) {
		if command.GroupID == group {
			rows = append(rows, []string{fmt.Sprintf("[`%s`](#%s)", command.Name(), new(manual.Anchors).Add(command.CommandPath())), prose(command.Short)})
		}
	}
	return rows
}

func (w commandWriter) command(command *cobra.Command, level string) {
	w.paragraph(level + " " + command.CommandPath())
	if !command.HasAvailableSubCommands() {
		w.paragraph(code(command.Parent().CommandPath() + " " + command.Use + w.commonOf(command)))
	}
	for paragraph := range strings.SplitSeq(strings.Trim(cmp.Or(command.Long, command.Short+"."), "\n"), "\n\n") {
		if strings.HasPrefix(paragraph, "  ") {
			w.paragraph(indent.ReplaceAllString(paragraph, "    "))
		} else {
			w.paragraph(prose(paragraph))
		}
	}
	if command.Example != "" {
		w.paragraph("<!-- not run: an example of the help -->")
		w.block("sh", indent.ReplaceAllString(command.Example, ""))
	}
	w.flags(command.LocalFlags(), w.isCommon)
	for _, below := range available(command) {
		w.command(below, "###")
	}
}

var indent = regexp.MustCompile(`(?m)^  `)

func (w commandWriter) isCommon(flag *pflag.Flag) bool {
	common := w.common.Lookup(flag.Name)
	return common != nil && common.Usage == flag.Usage
}

func (w commandWriter) commonOf(command *cobra.Command) (names string) {
	command.InheritedFlags() // It adds them to the command's own.
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if w.isCommon(flag) {
			names += " [" + spelling(flag) + "]"
		}
	})
	return names
}

func (w commandWriter) flags(flags *pflag.FlagSet, leftOut func(*pflag.Flag) bool) {
	var rows [][]string
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden || leftOut != nil && leftOut(flag) {
			return
		}
		_, usage := pflag.UnquoteUsage(flag)
		if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, flag.DefValue) {
			usage += " (default " + strings.Trim(flag.DefValue, "[]") + ")"
		}
		rows = append(rows, []string{code(spelling(flag)), prose(usage)})
	})
	w.table(rows, "Flag", "Effect")
}

func spelling(flag *pflag.Flag) string {
	value, _ := pflag.UnquoteUsage(flag)
	long := strings.TrimSpace("--" + flag.Name + " " + value)
	if flag.Shorthand == "" {
		return long
	}
	return "-" + flag.Shorthand + ", " + long
}
