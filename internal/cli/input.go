package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// These are the API's limits, checked here so that no more than that is read.
const (
	maxTextBytes       = 1 << 20
	maxAttachmentBytes = 64 << 20
)

// inputFlags say what the agent is given.
type inputFlags struct {
	images, files []string
	schema        string
}

func (f *inputFlags) register(command *cobra.Command) {
	flags := command.Flags()
	flags.StringArrayVar(&f.images, "image", nil, "show the model the image in `FILE` (repeatable)")
	flags.StringArrayVar(&f.files, "file", nil, "put a copy of `FILE` in the sandbox, outside the diff (repeatable)")
	flags.StringVar(&f.schema, "output-schema", "", "make the answer JSON that satisfies the schema in `FILE`")
}

func (f *inputFlags) parse(args []string) (input *spindlev1.Input, err error) {
	input = new(spindlev1.Input)
	for _, path := range f.images {
		image, err := readAttachment(path)
		if err != nil {
			return nil, pathMistake("--image", err)
		}
		input.Parts = append(input.Parts, &spindlev1.Part{Kind: &spindlev1.Part_Image{Image: image}})
	}
	for _, path := range f.files {
		file, err := readAttachment(path)
		if err != nil {
			return nil, pathMistake("--file", err)
		}
		input.Parts = append(input.Parts, &spindlev1.Part{Kind: &spindlev1.Part_File{File: file}})
	}
	if f.schema != "" {
		if input.OutputSchema, err = readSchema(f.schema); err != nil {
			return nil, pathMistake("--output-schema", err)
		}
	}
	input.Text, err = readTask(args)
	return input, err
}

func taskIsOnStdin(args []string) bool {
	return len(args) == 1 && args[0] == "-" || len(args) == 0 && !isTerminal(os.Stdin)
}

func readTask(args []string) (string, error) {
	task := []byte(strings.Join(args, " "))
	if taskIsOnStdin(args) {
		var err error
		if task, err = readAtMost(decoded(os.Stdin), maxTextBytes, "the task"); err != nil {
			return "", exitUsage.errorf("%w: attach long text with --file", err)
		}
	}
	words := strings.TrimSpace(text.FromBytes(task))
	if words == "" {
		return "", exitUsage.errorf(`there is no task: give one, as in spindle run "make the failing test pass"`)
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
	data, err := readAtMost(decoded(file), maxTextBytes, path)
	if err != nil {
		return nil, err
	}
	schema := new(structpb.Struct)
	if err := protojson.Unmarshal(data, schema); err != nil {
		return nil, fmt.Errorf("%s must hold one JSON object: %s", path, strings.TrimPrefix(text.OneLine(err.Error()), "proto: "))
	}
	return schema, nil
}

// decoded reads UTF-8, or what a byte order mark announces.
func decoded(source io.Reader) io.Reader {
	return transform.NewReader(source, unicode.BOMOverride(transform.Nop))
}

func readAtMost(source io.Reader, limit int64, name string) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(source, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, limit>>20)
	}
	return data, err
}
