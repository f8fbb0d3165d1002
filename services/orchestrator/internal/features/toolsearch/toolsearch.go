// Package toolsearch lets the model find the tools that it is not shown. Those that it has found
// follow its other tools, from the next step until the history is compacted.
package toolsearch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/toolname"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

const (
	defaultLimit = 8
	// summaryBytes is how much is quoted of a description, and maxListedNamespaces how many of those are named.
	summaryBytes        = 200
	maxListedNamespaces = 64

	description = "Searches for further tools, by the words of their names, descriptions and parameters. " +
		"Those that it finds are added to your tools, for your next reply. It can find the tools of:"
)

type args struct {
	Query string `json:"query" jsonschema:"Words for what the tool should do."`
	Limit *int   `json:"limit,omitempty" jsonschema:"The most tools to add. The default is 8."`
}

// specKey finds the last spec among a turn's notes. A step whose specs are the very same does not store them again.
type specKey struct{}

// Register must come before whatever hides tools for another reason.
func Register(registry *extension.Registry) {
	function := extension.NewFunction[args]("tool_search", description)
	registry.Arrangers = append(registry.Arrangers, func(turn *extension.Turn, tools []extension.Tool) []extension.Tool {
		var deferred []*samplerv1.Tool
		for i := range tools {
			if tools[i].Deferred {
				deferred = append(deferred, tools[i].Spec)
			}
		}
		if len(deferred) == 0 {
			return tools
		}
		run := function.Bind(func(_ context.Context, _ extension.Call, args args) (*spindlev1.ToolResult, error) {
			return search(deferred, args)
		})
		tools = append(tools, extension.Tool{Spec: describe(turn, function.Spec(turn), deferred), Parallel: extension.Always, Run: run})
		return reveal(tools, foundIn(turn))
	})
}

func foundIn(turn *extension.Turn) (found []*spindlev1.ToolName) {
	if turn.Journal != nil { // A prewarm has none.
		_ = turn.Journal.Read(func(log *thread.Log) { found = log.FoundTools }) // After an error, no step follows.
	}
	return found
}

// reveal moves the tools that have been found to the end, in the order of their finding.
func reveal(tools []extension.Tool, found []*spindlev1.ToolName) []extension.Tool {
	if len(found) == 0 {
		return tools
	}
	places, shown := map[[2]string]int{}, make([]extension.Tool, len(found))
	for i, name := range found {
		places[[2]string{name.GetNamespace(), name.GetName()}] = i
	}
	tools = slices.DeleteFunc(tools, func(tool extension.Tool) bool {
		place, is := places[[2]string{tool.Spec.GetNamespace(), tool.Spec.GetName()}]
		if is = is && tool.Deferred; is {
			tool.Deferred = false
			shown[place] = tool
		}
		return is
	})
	return append(tools, slices.DeleteFunc(shown, func(tool extension.Tool) bool { return tool.Spec == nil })...)
}

// describe adds to the spec which namespaces there are to search.
func describe(turn *extension.Turn, plain *samplerv1.Tool, deferred []*samplerv1.Tool) *samplerv1.Tool {
	var about strings.Builder
	about.WriteString(description)
	var listed []string
	for i, spec := range deferred {
		name := spec.GetNamespace()
		if i > 0 && name == deferred[i-1].GetNamespace() || len(listed) == maxListedNamespaces || slices.Contains(listed, name) {
			continue
		}
		listed = append(listed, name)
		about.WriteString(strings.TrimSuffix(fmt.Sprintf("\n- %s: %s", name, summary(spec.GetNamespaceDescription())), ": "))
	}
	last, _ := turn.Notes.Load(specKey{})
	spec, _ := last.(*samplerv1.Tool)
	if spec.GetDescription() != about.String() {
		spec = proto.CloneOf(plain)
		spec.Description = about.String()
		turn.Notes.Store(specKey{}, spec)
	}
	return spec
}

func summary(description string) string { return text.OneLine(text.Head(description, summaryBytes)) }

func search(deferred []*samplerv1.Tool, args args) (*spindlev1.ToolResult, error) {
	limit := *cmp.Or(args.Limit, new(defaultLimit))
	if strings.TrimSpace(args.Query) == "" {
		return nil, errors.New("the query is empty")
	} else if limit < 1 || limit > thread.MaxFoundTools {
		return nil, fmt.Errorf("limit must be from 1 to %d", thread.MaxFoundTools)
	}
	ranked := rank(deferred, args.Query)
	if len(ranked) == 0 {
		return extension.TextResult("No tool matches. Try other words."), nil
	}
	lines, found := []string{"These are among your tools now:"}, &spindlev1.FoundTools{}
	for _, spec := range ranked[:min(len(ranked), limit)] {
		lines = append(lines, "- "+toolname.Of(spec)+": "+summary(spec.GetDescription()))
		found.Tools = append(found.Tools, &spindlev1.ToolName{Namespace: spec.GetNamespace(), Name: spec.GetName()})
	}
	result := extension.TextResult(strings.Join(lines, "\n"))
	result.Detail = &spindlev1.ToolResult_FoundTools{FoundTools: found}
	return result, nil
}
