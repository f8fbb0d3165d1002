package mcp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/fault"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

// A Client uses a turn's servers for someone other than the model, such as a hook or the API. Nobody is asked for
// approval, and a server's questions are declined. The turn needs only its thread, settings, requirements, tenant and sandboxes.
type Client struct {
	Source Source
	Turn   *extension.Turn
	// Apart is for a turn whose servers are defined otherwise than the model's of the same names, so that neither restarts the other.
	Apart bool
}

// A ToolCall names a tool as the settings and its server do.
type ToolCall struct {
	Server, Tool string
	// These are JSON objects. Meta may be nil.
	Arguments, Meta []byte
}

func (c Client) server(ctx context.Context, name string) (*server, error) {
	servers, err := serversOf(ctx, c.Source, c.Turn)
	if err != nil {
		return nil, err
	}
	s, err := find(servers, name)
	if err == nil && c.Apart {
		s.target.Name += "@" + s.target.GetDefinitionSha256()
	}
	return s, err
}

// Call returns MCP's CallToolResult, as JSON. The error is sandbox.ErrUnknownOutcome if the tool may have run all the same.
func (c Client) Call(ctx context.Context, effect *sandbox.Effect, call ToolCall) ([]byte, error) {
	s, err := c.server(ctx, call.Server)
	if err != nil {
		return nil, err
	} else if !s.offers(call.Tool) {
		return nil, fault.New(fault.KindInvalid, "the settings of the MCP server %s leave out its tool %.256q", s.name, call.Tool)
	}
	return s.request(ctx, effect, &executorv1.McpRequest{Kind: &executorv1.McpRequest_Tool{
		Tool: &executorv1.McpToolCall{Name: call.Tool, Arguments: call.Arguments, Meta: call.Meta},
	}})
}

// CallForText is Call for a caller that wants only the result's text. A result that reports an error is one.
func (c Client) CallForText(ctx context.Context, effect *sandbox.Effect, call ToolCall) (string, error) {
	encoded, err := c.Call(ctx, effect, call)
	if err != nil {
		return "", err
	}
	var texts []string
	for _, said := range gjson.GetBytes(encoded, `content.#(type=="text")#.text`).Array() {
		texts = append(texts, said.Str)
	}
	whole := strings.Join(texts, "\n")
	if gjson.GetBytes(encoded, "isError").Bool() {
		return "", errors.New(cmp.Or(whole, unexplainedError))
	}
	return whole, nil
}

// Read returns MCP's ReadResourceResult, as JSON.
func (c Client) Read(ctx context.Context, server, uri string) ([]byte, error) {
	s, err := c.server(ctx, server)
	if err != nil {
		return nil, err
	}
	return s.request(ctx, sandbox.Unlogged(), resourceAt(uri))
}

// Survey starts all the servers, and says what each has.
func (c Client) Survey(ctx context.Context, withResources bool) ([]*spindlev1.McpServerReport, error) {
	servers, err := serversOf(ctx, c.Source, c.Turn)
	if err != nil {
		return nil, err
	}
	reports := make([]*spindlev1.McpServerReport, len(servers))
	asking, ctx := errgroup.WithContext(ctx)
	for i, s := range servers {
		asking.Go(func() (err error) {
			reports[i], err = s.report(ctx, withResources)
			return err
		})
	}
	return reports, asking.Wait()
}

func (s *server) report(ctx context.Context, withResources bool) (*spindlev1.McpServerReport, error) {
	listed, err := s.list(ctx, &executorv1.ListMcpToolsRequest{Server: s.target, Start: true, Wait: durationpb.New(firstPatience)})
	report := &spindlev1.McpServerReport{Name: s.name, State: listed.GetState(), Error: listed.GetError(), Definition: s.definition}
	if listed.GetState() != ready {
		return report, err
	}
	report.Catalog = &spindlev1.McpCatalog{}
	if err := proto.Unmarshal(listed.GetCatalog(), report.GetCatalog()); err != nil {
		return nil, err
	}
	report.Catalog.Tools = slices.DeleteFunc(report.GetCatalog().GetTools(), func(t *spindlev1.McpTool) bool { return !s.offers(t.GetName()) })
	if withResources && report.GetCatalog().GetHasResources() {
		report.Resources, report.ResourceTemplates = s.firstPage(ctx, resourcesAfter(""), "resources"), s.firstPage(ctx, templatesAfter(""), "resourceTemplates")
	}
	return report, nil
}

// firstPage is empty if the server gives none in time. Many have resources and no templates, and say so with an error.
func (s *server) firstPage(ctx context.Context, request *executorv1.McpRequest, key string) (entries []*structpb.Struct) {
	ctx, cancel := context.WithTimeout(ctx, firstPatience)
	defer cancel()
	page, _ := s.request(ctx, sandbox.Unlogged(), request)
	for _, listed := range gjson.GetBytes(page, key).Array() {
		if entry := (&structpb.Struct{}); protojson.Unmarshal([]byte(listed.Raw), entry) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}
