package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"buf.build/go/protovalidate"
	"github.com/spf13/cobra"

	"github.com/spindle/spindle/frontends/terminal"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxSetupFileBytes is more than the API takes, in any encoding.
const maxSetupFileBytes = 1 << 20

// imageFlagNames are those that imageFlags registers.
var imageFlagNames = []string{"in-image", "image-folder", "setup", "setup-host", "setup-key"}

// imageFlags say what a task's environment has besides its files.
type imageFlags struct {
	reference, folder, script string
	hosts, keyFiles           []string
}

func (f *imageFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.reference, "in-image", "", "run commands in this OCI `IMAGE`, in place of your own programs")
	flags.StringVar(&f.folder, "image-folder", "", "work on a copy of this `FOLDER` of the image, in place of the current repository")
	flags.StringVar(&f.script, "setup", "", "first run the shell script in `FILE`, unless its result is cached")
	flags.StringSliceVar(&f.hosts, "setup-host", nil, "let that script reach `HOST`, as --allow-host does for commands (repeatable)")
	flags.StringArrayVar(&f.keyFiles, "setup-key", nil, "run that script again when this `FILE` of the workspace changes, rather than at each commit (repeatable)")
}

// parse returns an environment that has only what these flags name.
func (f *imageFlags) parse() (_ *spindlev1.EnvironmentSpec, err error) {
	spec := new(spindlev1.EnvironmentSpec)
	if f.reference != "" {
		spec.Image = &spindlev1.Image{Reference: f.reference}
		if protovalidate.Validate(spec) != nil {
			return nil, exitUsage.errorf("--in-image is %q: use a name such as registry.example.com/team/tools:1.2", f.reference)
		}
	}
	if f.folder != "" {
		if spec.Source = (&spindlev1.EnvironmentSpec_FromImage{FromImage: &spindlev1.ImageSource{Folder: f.folder}}); !filepath.IsAbs(f.folder) {
			return nil, exitUsage.errorf("--image-folder is %q: use an absolute path in the image, such as /testbed", f.folder)
		}
	}
	if f.script != "" {
		spec.Setup, err = f.parseSetup()
	} else if len(f.hosts)+len(f.keyFiles) > 0 {
		err = exitUsage.errorf("--setup-host and --setup-key need --setup")
	}
	return spec, err
}

func (f *imageFlags) parseSetup() (*spindlev1.Setup, error) {
	file, err := os.Open(f.script)
	if err != nil {
		return nil, pathMistake("--setup", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSetupFileBytes))
	if err != nil {
		return nil, pathMistake("--setup", err)
	}
	script, lossy := text.FromFile(data)
	setup := &spindlev1.Setup{Script: script}
	if lossy || protovalidate.Validate(setup) != nil {
		return nil, exitUsage.errorf("--setup %q: a script must be text, not empty, and at most 64 KiB", f.script)
	}
	setup.KeyFiles = f.keyFiles
	setup.AllowedHosts, err = parseHosts("--setup-host", f.hosts)
	return setup, err
}

// hasSystem reports whether making an environment may take a pull, or a script's run.
func hasSystem(spec *spindlev1.EnvironmentSpec) bool {
	return spec.GetImage() != nil || spec.GetSetup() != nil
}

// personalImageDir keeps images from one run to the next. It is empty for a user with no cache folder.
func personalImageDir() string {
	dir, err := os.UserCacheDir()
	if dir = filepath.Join(dir, "spindle"); err != nil || os.MkdirAll(dir, 0o700) != nil {
		return ""
	}
	return dir
}

// showOutput prints what a failure quotes after its first line, such as a script's output, and returns that line.
func showOutput(err error) error {
	if failure, has := errors.AsType[exitError](err); has {
		if reason, output, quotes := strings.Cut(err.Error(), "\n"); quotes {
			fmt.Fprintln(os.Stderr, terminal.Harmless(output))
			return failure.code.errorf("%s", strings.TrimSuffix(reason, ". Its output ends:"))
		}
	}
	return err
}
