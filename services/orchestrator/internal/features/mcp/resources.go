package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/spindle/spindle/internal/text"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/sandbox"
)

type listArgs struct {
	Server string `json:"server,omitempty" jsonschema:"The server to ask. The default is all of them."`
	Cursor string `json:"cursor,omitempty" jsonschema:"A nextCursor of that server's, for its next page."`
}

type readArgs struct {
	Server string `json:"server"`
	URI    string `json:"uri" jsonschema:"As it was listed, or made from a template."`
}

type resourceFunctions struct {
	list, listTemplates extension.Function[listArgs]
	read                extension.Function[readArgs]
}

func newResourceFunctions() resourceFunctions {
	return resourceFunctions{
		list:          extension.NewFunction[listArgs]("list_mcp_resources", "Lists the documents and data that MCP servers offer, by server."),
		listTemplates: extension.NewFunction[listArgs]("list_mcp_resource_templates", "Lists the patterns of URIs under which MCP servers offer further resources, by server."),
		read:          extension.NewFunction[readArgs]("read_mcp_resource", "Reads a resource of an MCP server."),
	}
}

func resourcesAfter(cursor string) *executorv1.McpRequest {
	return &executorv1.McpRequest{Kind: &executorv1.McpRequest_ListResources{ListResources: cursor}}
}

func templatesAfter(cursor string) *executorv1.McpRequest {
	return &executorv1.McpRequest{Kind: &executorv1.McpRequest_ListResourceTemplates{ListResourceTemplates: cursor}}
}

func resourceAt(uri string) *executorv1.McpRequest {
	return &executorv1.McpRequest{Kind: &executorv1.McpRequest_ReadResource{ReadResource: uri}}
}

// resourceTools only read, so a later owner may simply run them again.
func (p *panel) resourceTools(servers []*server) []extension.Tool {
	if len(servers) == 0 {
		return nil
	}
	lister := func(function extension.Function[listArgs], page func(string) *executorv1.McpRequest) extension.Tool {
		run := function.Bind(func(ctx context.Context, _ extension.Call, args listArgs) (*spindlev1.ToolResult, error) {
			return listResources(ctx, p.turn.Load(), servers, args, page(args.Cursor))
		})
		return extension.Tool{Spec: function.Plain(), Parallel: extension.Always, Run: run}
	}
	read := p.resources.read.Bind(func(ctx context.Context, _ extension.Call, args readArgs) (*spindlev1.ToolResult, error) {
		return readResource(ctx, p.turn.Load(), servers, args)
	})
	return []extension.Tool{
		lister(p.resources.list, resourcesAfter), lister(p.resources.listTemplates, templatesAfter),
		{Spec: p.resources.read.Plain(), Parallel: extension.Always, Run: read},
	}
}

func listResources(ctx context.Context, turn *extension.Turn, servers []*server, args listArgs, request *executorv1.McpRequest) (*spindlev1.ToolResult, error) {
	if args.Server != "" {
		chosen, err := find(servers, args.Server)
		if err != nil {
			return nil, err
		}
		servers = []*server{chosen}
	} else if args.Cursor != "" {
		return nil, errors.New("a cursor needs its server")
	}
	r := &rendering{turn: turn, texts: make([]string, len(servers))}
	var asking sync.WaitGroup
	for i, s := range servers {
		asking.Go(func() {
			page, err := s.request(ctx, sandbox.Unlogged(), request)
			if err != nil {
				page = []byte(warnOfOutage(turn, err).Error())
			}
			r.texts[i] = fmt.Sprintf("%s: %s", s.name, text.FromBytes(page))
		})
	}
	asking.Wait()
	return r.result(), ctx.Err()
}

func readResource(ctx context.Context, turn *extension.Turn, servers []*server, args readArgs) (*spindlev1.ToolResult, error) {
	s, err := find(servers, args.Server)
	if err != nil {
		return nil, err
	}
	encoded, err := s.request(ctx, sandbox.Unlogged(), resourceAt(args.URI))
	if err != nil {
		return nil, warnOfOutage(turn, err)
	}
	var read struct {
		Contents []block `json:"contents"`
	}
	if err := json.Unmarshal(encoded, &read); err != nil {
		return nil, fmt.Errorf("the resource cannot be read: %w", err)
	}
	r := &rendering{turn: turn}
	for _, content := range read.Contents {
		r.add(ctx, content)
	}
	return r.result(), nil
}
