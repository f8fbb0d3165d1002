package access

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/cli/internal/action"
	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/contexts"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/cli/internal/remote"
)

type contextFlags struct {
	keyFile, ca string
	noKey       bool
}

func contextCommand() *cobra.Command {
	var f contextFlags
	group := &cobra.Command{
		Use:   "context",
		Short: "Name the servers that you use, each with its key",
		Long: `A context's name stands for its server wherever --server or SPINDLE_SERVER takes an address.
With neither, commands use the current context, except "spindle run", which then runs on this machine.`,
		Example: `  spindle context add prod https://spindle.example.com <alice.key
  spindle thread list
  spindle run --server prod --apply "make the failing test pass"`,
		Args: cobra.NoArgs,
		RunE: func(group *cobra.Command, _ []string) error { return group.Help() },
	}
	add := &cobra.Command{Use: "add NAME ADDRESS", Short: "Try a server with a key from standard input, and keep both; the first becomes current", Args: cobra.ExactArgs(2), RunE: action.Of(f.add)}
	add.Flags().StringVar(&f.keyFile, "key-file", "", "keep no key, and read it from `FILE` at each use")
	add.Flags().BoolVar(&f.noKey, "no-key", false, "keep no key, and use the one in "+cmdline.KeyVariable)
	add.Flags().StringVar(&f.ca, "ca", "", "trust the authorities in the PEM `FILE`, in place of the system's")
	add.MarkFlagsMutuallyExclusive("key-file", "no-key")
	group.AddCommand(add,
		output.WithJSON(&cobra.Command{Use: "list", Short: "List the contexts, without their keys", Args: cobra.NoArgs, RunE: action.Of(listContexts)}),
		&cobra.Command{Use: "use NAME", Short: "Make a context the current one", Args: cobra.ExactArgs(1), ValidArgsFunction: remote.CompleteContexts, RunE: action.Of(useContext)},
		&cobra.Command{Use: "delete NAME", Short: "Forget a context; its key stays valid", Args: cobra.ExactArgs(1), ValidArgsFunction: remote.CompleteContexts, RunE: action.Of(deleteContext)},
	)
	return group
}

func (f *contextFlags) add(ctx context.Context, args []string) error {
	name := args[0]
	if !contexts.IsName(name) {
		return exit.Usage.Errorf("a context's name has up to 64 letters, digits, dots, dashes and underscores, and comes before its address")
	}
	added, err := f.parse(ctx, args[1])
	if err != nil {
		return err
	}
	api, err := remote.Connect(ctx, name, added)
	if err != nil {
		return err
	}
	defer api.Close()
	err = contexts.Edit(func(file *contexts.File) error {
		file.Contexts[name], file.Current = added, cmp.Or(file.Current, name)
		return nil
	})
	if err != nil {
		return err
	}
	return whoami(ctx, api, nil)
}

func (f *contextFlags) parse(ctx context.Context, address string) (added contexts.Context, err error) {
	if added.Address = address; f.ca != "" && !strings.HasPrefix(address, "https://") {
		return added, exit.Usage.Errorf("--ca needs an address that starts with https://")
	}
	for given, kept := range map[*string]*string{&f.keyFile: &added.KeyFile, &f.ca: &added.CAFile} {
		if *given != "" && err == nil {
			*kept, err = filepath.Abs(*given)
		}
	}
	if err != nil || f.keyFile != "" || f.noKey {
		return added, err
	}
	if added.Key, err = cmdline.ReadSecret(ctx, "the key", ""); err == nil && added.Key == "" {
		err = errors.New("there is no key: give it on standard input, or use --key-file or --no-key")
	}
	return added, exit.Usage.Wrap(err)
}

func listContexts(ctx context.Context, _ []string) error {
	file, err := contexts.Load()
	if err != nil {
		return err
	}
	table, rows := output.NewTable("CURRENT", "NAME", "ADDRESS", "KEY"), []any{}
	for _, name := range slices.Sorted(maps.Keys(file.Contexts)) {
		each, mark := file.Contexts[name], " "
		key := cmp.Or(each.KeyFile, cmdline.KeyVariable)
		if each.Key != "" {
			key = "kept"
		}
		if name == file.Current {
			mark = "*"
		}
		table.Row(mark, name, each.Address, key)
		rows = append(rows, map[string]any{"name": name, "address": each.Address, "key": key})
	}
	listed, err := structpb.NewStruct(map[string]any{"current": file.Current, "contexts": rows})
	if err != nil {
		return err
	}
	return table.Show(ctx, listed)
}

func editContext(name string, edit func(*contexts.File)) error {
	return contexts.Edit(func(file *contexts.File) error {
		if _, has := file.Contexts[name]; !has {
			return exit.Usage.Errorf("no context is named %q: see `spindle context list`", name)
		}
		edit(file)
		return nil
	})
}

func useContext(_ context.Context, args []string) error {
	return editContext(args[0], func(file *contexts.File) { file.Current = args[0] })
}

func deleteContext(_ context.Context, args []string) error {
	return editContext(args[0], func(file *contexts.File) {
		if delete(file.Contexts, args[0]); file.Current == args[0] {
			file.Current = ""
		}
	})
}
