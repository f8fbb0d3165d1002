package taskflags

import (
	"io"
	"os"
	"path/filepath"

	"buf.build/go/protovalidate"
	"github.com/spf13/cobra"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// maxSetupFileBytes is more than the API takes, in any encoding.
const maxSetupFileBytes = 1 << 20

// ImageNames are those that Image registers.
var ImageNames = []string{"in-image", "image-folder", "setup", "setup-host", "setup-key"}

// Image has the flags that say what a task's environment has besides its files.
type Image struct {
	reference, folder, script string
	hosts, keyFiles           []string
}

// Register adds the flags to a command.
func (f *Image) Register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.reference, "in-image", "", "run commands in this OCI `IMAGE`, in place of your own programs")
	flags.StringVar(&f.folder, "image-folder", "", "work on a copy of this `FOLDER` of the image, in place of the current repository")
	flags.StringVar(&f.script, "setup", "", "first run the shell script in `FILE`, unless its result is cached")
	flags.StringSliceVar(&f.hosts, "setup-host", nil, "let that script reach `HOST`, as --allow-host does for commands (repeatable)")
	flags.StringArrayVar(&f.keyFiles, "setup-key", nil, "run that script again when this `FILE` of the workspace changes, rather than at each commit (repeatable)")
}

// Parse returns an environment that has only what these flags name.
func (f *Image) Parse() (_ *spindlev1.EnvironmentSpec, err error) {
	spec := new(spindlev1.EnvironmentSpec)
	if f.reference != "" {
		spec.Image = &spindlev1.Image{Reference: f.reference}
		if protovalidate.Validate(spec) != nil {
			return nil, exit.Usage.Errorf("--in-image is %q: use a name such as registry.example.com/team/tools:1.2", f.reference)
		}
	}
	if f.folder != "" {
		if spec.Source = (&spindlev1.EnvironmentSpec_FromImage{FromImage: &spindlev1.ImageSource{Folder: f.folder}}); !filepath.IsAbs(f.folder) {
			return nil, exit.Usage.Errorf("--image-folder is %q: use an absolute path in the image, such as /testbed", f.folder)
		}
	}
	if f.script != "" {
		spec.Setup, err = f.parseSetup()
	} else if len(f.hosts)+len(f.keyFiles) > 0 {
		err = exit.Usage.Errorf("--setup-host and --setup-key need --setup")
	}
	return spec, err
}

func (f *Image) parseSetup() (*spindlev1.Setup, error) {
	file, err := os.Open(f.script)
	if err != nil {
		return nil, exit.BadPath("--setup", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxSetupFileBytes))
	if err != nil {
		return nil, exit.BadPath("--setup", err)
	}
	script, lossy := text.FromFile(data)
	setup := &spindlev1.Setup{Script: script}
	if lossy || protovalidate.Validate(setup) != nil {
		return nil, exit.Usage.Errorf("--setup %q: a script must be text, not empty, and at most 64 KiB", f.script)
	}
	setup.KeyFiles = f.keyFiles
	setup.AllowedHosts, err = parseHosts("--setup-host", f.hosts)
	return setup, err
}
