// Package batch runs a file of tasks on a server, and keeps their results in a folder.
//
// Each attempt at a task is a thread whose key follows from the folder and the task. So a
// run that starts again finds the turns that the last one left, and pays for none twice.
package batch

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"regexp"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/text"
	batchv1 "github.com/spindle/spindle/proto/spindle/batch/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	maxFileBytes      = 128 << 20
	maxTasks          = 10_000
	maxDepth          = 64
	maxComplaintBytes = 300
)

// protojsonPreamble starts that package's errors, with a place within the one line that it was given.
var protojsonPreamble = regexp.MustCompile(`^proto:[\s\x{a0}]*(syntax error )?(\(line [\d:]+\): )?`)

// A Task is the thread that one line asks for.
type Task struct {
	ID      string
	Request *spindlev1.CreateThreadRequest
	// Digest changes with anything in the request.
	Digest string
}

// ReadTasks returns all of a file's tasks, each laid over a request that they share, or the first mistake.
// It reports whether some bytes were not text, and have been replaced.
func ReadTasks(name string, file io.Reader, shared *spindlev1.CreateThreadRequest) (tasks []Task, lossy bool, _ error) {
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, false, err
	} else if len(data) > maxFileBytes {
		return nil, false, fmt.Errorf("%s has more than %d MiB: split it", name, maxFileBytes>>20)
	}
	content, lossy := text.FromFile(data)
	if count(filledLines(content)) > maxTasks {
		return nil, false, fmt.Errorf("%s has more than %d tasks: split it", name, maxTasks)
	}
	lines := map[string]int{}
	for number, line := range filledLines(content) {
		task, err := parseTask(line, shared)
		switch earlier := lines[strings.ToLower(task.ID)]; {
		case err != nil:
			return nil, false, fmt.Errorf("%s:%d: %w", name, number, err)
		case earlier > 0:
			return nil, false, fmt.Errorf("%s:%d: line %d has the id %q too: give each task its own", name, number, earlier, task.ID)
		}
		tasks, lines[strings.ToLower(task.ID)] = append(tasks, task), number
	}
	if len(tasks) == 0 {
		return nil, false, fmt.Errorf(`%s has no tasks: write one on each line, such as {"id": "first", "prompt": "Fix the test."}`, name)
	}
	return tasks, lossy, nil
}

// filledLines yields those that are not blank, with their numbers.
func filledLines(content string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.Lines(content) {
			if number++; strings.TrimSpace(line) != "" && !yield(number, line) {
				return
			}
		}
	}
}

func count(lines iter.Seq2[int, string]) (n int) {
	for range lines {
		n++
	}
	return n
}

func parseTask(line string, shared *spindlev1.CreateThreadRequest) (Task, error) {
	given := &batchv1.Task{}
	if err := (protojson.UnmarshalOptions{RecursionLimit: maxDepth}).Unmarshal([]byte(line), given); err != nil {
		complaint := text.Head(protojsonPreamble.ReplaceAllString(err.Error(), ""), maxComplaintBytes)
		return Task{}, fmt.Errorf("%s: each line must be one JSON object, with the keys that `spindle batch --help` lists", complaint)
	}
	if given.GetImage() != "" && given.GetEnvironment().GetImage() != nil {
		return Task{}, errors.New("image and environment.image are both set: keep one")
	}
	request := requestFor(given, shared)
	if err := cmp.Or(validate(given), validate(request)); err != nil {
		return Task{}, err
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(request)
	digest := sha256.Sum256(encoded)
	return Task{ID: given.GetId(), Request: request, Digest: fmt.Sprintf("%x", digest[:8])}, err
}

func requestFor(given *batchv1.Task, shared *spindlev1.CreateThreadRequest) *spindlev1.CreateThreadRequest {
	request := &spindlev1.CreateThreadRequest{Name: given.GetId(), Input: &spindlev1.Input{Text: given.GetPrompt()}, Settings: &spindlev1.Settings{}, Labels: map[string]string{}}
	proto.Merge(request, shared)
	proto.Merge(request.GetSettings(), given.GetSettings())
	proto.Merge(request.GetSettings(), &spindlev1.Settings{Limits: given.GetLimits(), Checks: given.GetChecks()})
	maps.Copy(request.GetLabels(), given.GetLabels())
	environment := given.GetEnvironment()
	if given.GetImage() != "" {
		environment = &spindlev1.EnvironmentSpec{Image: &spindlev1.Image{Reference: given.GetImage()}}
		proto.Merge(environment, given.GetEnvironment())
	}
	if environment != nil {
		request.Environments = []*spindlev1.EnvironmentChoice{{Choice: &spindlev1.EnvironmentChoice_Create{Create: environment}}}
	}
	return request
}

func validate(message proto.Message) error {
	err := protovalidate.Validate(message, protovalidate.WithFailFast())
	if invalid, ok := errors.AsType[*protovalidate.ValidationError](err); ok {
		violation := invalid.Violations[0].Proto
		field := inTasksTerms(protovalidate.FieldPathString(violation.GetField()))
		return fmt.Errorf("%s is not valid: %s", text.Head(field, maxComplaintBytes), violation.GetMessage())
	}
	return err
}

// inTasksTerms renames a request's field as a task has it.
func inTasksTerms(message string) string {
	return strings.Replace(message, "environments[0].create", "environment", 1)
}
