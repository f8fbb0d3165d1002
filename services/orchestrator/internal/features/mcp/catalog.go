package mcp

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"sync"

	"github.com/google/uuid"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/text"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/toolschema"
)

const (
	// maxShelfBytes counts catalogs as they are encoded. In memory they take about three times that.
	maxShelfBytes = 64 << 20

	maxDescriptionBytes, maxInstructionBytes = 16 << 10, 4 << 10
)

// A catalog is a server's tools, as models are shown them. It never changes.
type catalog struct {
	*spindlev1.McpCatalog
	tools   []*tool
	byAlias map[string]*tool
	size    int
}

type tool struct {
	*spindlev1.McpTool
	spec *samplerv1.Tool
	size int
	// unfit, if set, says why no model can be shown it.
	unfit error
}

func newCatalog(s *server, encoded []byte) (*catalog, error) {
	c := &catalog{McpCatalog: &spindlev1.McpCatalog{}, byAlias: map[string]*tool{}, size: len(encoded)}
	if err := proto.Unmarshal(encoded, c.McpCatalog); err != nil {
		return nil, fmt.Errorf("read the tools of the MCP server %s: %w", s.name, err)
	}
	about := strings.TrimSpace(s.definition.GetDescription() + "\n\n" + text.Head(c.GetInstructions(), maxInstructionBytes))
	names := make([]string, len(c.GetTools()))
	for i, listed := range c.GetTools() {
		names[i] = listed.GetName()
	}
	for i, alias := range aliases("", names) {
		t := &tool{McpTool: c.GetTools()[i]}
		parameters, err := toolschema.Fit(t.GetInputSchema())
		switch {
		case err != nil:
			t.unfit = fmt.Errorf("its schema %w", err)
		case c.byAlias[alias] != nil:
			t.unfit = fmt.Errorf("another has the name %s", alias)
		default:
			c.byAlias[alias] = t
		}
		t.spec = &samplerv1.Tool{
			Namespace: s.namespace, NamespaceDescription: about, Name: alias,
			Description: text.Head(cmp.Or(t.GetDescription(), t.GetTitle()), maxDescriptionBytes), Input: &samplerv1.Tool_Parameters{Parameters: parameters},
		}
		t.size = len(t.spec.GetDescription()) + len(parameters)
		c.tools = append(c.tools, t)
	}
	return c, nil
}

// A shelf keeps the catalogs that threads have used last, so that a turn decodes none.
type shelf struct {
	mu       sync.Mutex
	catalogs *simplelru.LRU[shelfKey, *catalog]
	size     int
}

type shelfKey struct {
	tenant                         uuid.UUID
	sha256, namespace, description string
}

func newShelf() *shelf {
	s := &shelf{}
	s.catalogs, _ = simplelru.NewLRU(math.MaxInt, func(_ shelfKey, gone *catalog) { s.size -= gone.weight() }) // The size is positive.
	return s
}

func (c *catalog) weight() int { return c.size + maxInstructionBytes }

// get returns the catalog that a thread's blobs have under a hash.
func (s *shelf) get(ctx context.Context, of extension.Thread, from *server, sha256 string) (*catalog, error) {
	key := shelfKey{of.Key.Tenant, sha256, from.namespace, from.definition.GetDescription()}
	s.mu.Lock()
	c, known := s.catalogs.Get(key)
	s.mu.Unlock()
	if known {
		return c, nil
	}
	encoded, err := of.Blobs.Get(ctx, sha256)
	if err != nil {
		return nil, err
	}
	if c, err = newCatalog(from, encoded); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catalogs.Remove(key)
	s.catalogs.Add(key, c)
	for s.size += c.weight(); s.size > maxShelfBytes; {
		s.catalogs.RemoveOldest()
	}
	return c, nil
}
