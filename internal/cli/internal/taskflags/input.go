package taskflags

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/cli/internal/cmdline"
	"github.com/spindle/spindle/internal/cli/internal/exit"
	"github.com/spindle/spindle/internal/cli/internal/output"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// These are the API's limits, checked here so that no more than that is read.
const (
	maxTextBytes       = 1 << 20
	maxAttachmentBytes = 64 << 20
)

// Input has the flags that say what the agent is given.
type Input struct {
	images, files []string
	schema        string
}

// Register adds the flags to a command.
func (f *Input) Register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.images, "image", nil, "show the model the image in `FILE` (repeatable)")
	flags.StringArrayVar(&f.files, "file", nil, "put a copy of `FILE` in the sandbox, outside the diff (repeatable)")
	flags.StringVar(&f.schema, "output-schema", "", "make the answer JSON that satisfies the schema in `FILE`")
}

// Parse reads the files, and the task from the arguments or from standard input.
func (f *Input) Parse(args []string) (input *spindlev1.Input, err error) {
	input = new(spindlev1.Input)
	for _, path := range f.images {
		image, err := readAttachment(path)
		if err != nil {
			return nil, exit.BadPath("--image", err)
		}
		input.Parts = append(input.Parts, &spindlev1.Part{Kind: &spindlev1.Part_Image{Image: image}})
	}
	for _, path := range f.files {
		file, err := readAttachment(path)
		if err != nil {
			return nil, exit.BadPath("--file", err)
		}
		input.Parts = append(input.Parts, &spindlev1.Part{Kind: &spindlev1.Part_File{File: file}})
	}
	if f.schema != "" {
		if input.OutputSchema, err = readSchema(f.schema); err != nil {
			return nil, exit.BadPath("--output-schema", err)
		}
	}
	input.Text, err = readTask(args)
	return input, err
}

// Given reports whether any of the flags is.
func (f *Input) Given() bool { return len(f.images)+len(f.files)+len(f.schema) > 0 }

// IsOnStdin reports whether some arguments leave the task to standard input.
func IsOnStdin(args []string) bool {
	return len(args) == 1 && args[0] == "-" || len(args) == 0 && !output.IsTerminal(os.Stdin)
}

func readTask(args []string) (string, error) {
	given := []byte(strings.Join(args, " "))
	if IsOnStdin(args) {
		var err error
		if given, err = readAtMost(cmdline.Decoded(os.Stdin), maxTextBytes, "the task"); err != nil {
			return "", exit.Usage.Errorf("%w: attach long text with --file", err)
		}
	}
	words := strings.TrimSpace(text.FromBytes(given))
	if words == "" {
		return "", exit.Usage.Errorf(`there is no task: give one, as in spindle run "make the failing test pass"`)
	}
	return words, nil
}

func readAttachment(path string) (*spindlev1.Attachment, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := readAtMost(file, maxAttachmentBytes, path)
	return &spindlev1.Attachment{Name: text.FromBytes([]byte(filepath.Base(path))), Data: data}, err
}

func readSchema(path string) (*structpb.Struct, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := readAtMost(cmdline.Decoded(file), maxTextBytes, path)
	if err != nil {
		return nil, err
	}
	schema := new(structpb.Struct)
	if err := protojson.Unmarshal(data, schema); err != nil {
		return nil, fmt.Errorf("%s must hold one JSON object: %s", path, strings.TrimPrefix(text.OneLine(err.Error()), "proto: "))
	}
	return schema, nil
}

func readAtMost(source io.Reader, limit int64, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(source, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}
