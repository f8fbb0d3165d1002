package mcpclient

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

const (
	maxTools        = 5000
	maxCatalogBytes = 16 << 20
	maxTextBytes    = 16 << 10
	// relistTimeout is short, since a step waits for it.
	relistTimeout = 3 * time.Second
)

// A catalog is an encoded spindlev1.McpCatalog. The same tools give the same bytes, in whatever order they came.
type catalog struct {
	encoded []byte
	sha256  string
}

// currentCatalog lists the tools again if the server has said that they changed. If that fails, the earlier ones stand.
func (c *connection) currentCatalog(ctx context.Context) catalog {
	c.listing.Lock()
	defer c.listing.Unlock()
	if c.outdated.Swap(false) {
		ctx, cancel := context.WithTimeout(ctx, relistTimeout)
		defer cancel()
		if fresh, err := c.list(ctx, c.session); err == nil {
			c.catalog = fresh
		}
	}
	return c.catalog
}

func (c *connection) list(ctx context.Context, session *mcp.ClientSession) (_ catalog, err error) {
	c.meter.renew()
	greeting := session.InitializeResult()
	listed := &spindlev1.McpCatalog{Instructions: c.maskedText(greeting.Instructions, maxTextBytes)}
	if info := greeting.ServerInfo; info != nil {
		listed.ServerName, listed.ServerVersion = c.maskedText(info.Name, maxTextBytes), c.maskedText(info.Version, maxTextBytes)
	}
	if offers := greeting.Capabilities; offers != nil {
		listed.HasResources = offers.Resources != nil
		if offers.Tools != nil {
			listed.AnnouncesChanges = offers.Tools.ListChanged
			if listed.Tools, err = listTools(ctx, session); err != nil {
				return catalog{}, err
			}
		}
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, listed)
	c.link.mask(encoded)
	sum := sha256.Sum256(encoded)
	return catalog{encoded, hex.EncodeToString(sum[:])}, err
}

func listTools(ctx context.Context, session *mcp.ClientSession) (tools []*spindlev1.McpTool, _ error) {
	size := 0
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		schema, err := json.Marshal(tool.InputSchema)
		if err != nil {
			return nil, err
		}
		described := &spindlev1.McpTool{Name: tool.Name, Title: tool.Title, Description: tool.Description, InputSchema: string(schema)}
		if hints := tool.Annotations; hints != nil {
			described.ReadOnly, described.Destructive, described.OpenWorld = hints.ReadOnlyHint, hints.DestructiveHint, hints.OpenWorldHint
		}
		if tools, size = append(tools, described), size+proto.Size(described); len(tools) > maxTools || size > maxCatalogBytes {
			return nil, fmt.Errorf("it has more than %d tools, or %d MiB of them", maxTools, maxCatalogBytes>>20)
		}
	}
	slices.SortStableFunc(tools, func(a, b *spindlev1.McpTool) int { return strings.Compare(a.GetName(), b.GetName()) })
	return slices.CompactFunc(tools, func(a, b *spindlev1.McpTool) bool { return a.GetName() == b.GetName() }), nil
}
