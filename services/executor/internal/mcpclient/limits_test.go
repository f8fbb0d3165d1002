package mcpclient

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
)

func TestACatalogsSizeIsBounded(t *testing.T) {
	captest.Cap(t)
	server := mcp.NewServer(&mcp.Implementation{Name: "large"}, &mcp.ServerOptions{PageSize: 1})
	for i := range maxCatalogBytes >> 20 {
		server.AddTool(&mcp.Tool{Name: strconv.Itoa(i), Description: strings.Repeat("a", 1<<20), InputSchema: map[string]any{"type": "object"}}, nil)
	}
	ours, theirs := mcp.NewInMemoryTransports()
	if _, err := server.Connect(t.Context(), theirs, nil); err != nil {
		t.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), ours, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if _, err := listTools(t.Context(), session); !strings.Contains(fmt.Sprint(err), "16 MiB of them") {
		t.Errorf("the listing gave %v", err)
	}
}

func TestAWriteToAServerThatDoesNotReadEnds(t *testing.T) {
	captest.Cap(t)
	captest.Lower(t, &writeTimeout, 10*time.Millisecond)
	unread, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer input.Close()
	if _, err := (&program{child: &sandbox.Child{Output: input}}).Write(make([]byte, 4<<20)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the write gave %v", err)
	}
}

func TestKeptTokensAreBounded(t *testing.T) {
	captest.Cap(t)
	tokens := NewTokens()
	for i := range maxKeptTokens + 1 {
		tokens.byGrant.PeekOrAdd(grantKey{tenant: i}, &keptToken{})
	}
	if tokens.byGrant.Len() != maxKeptTokens || tokens.byGrant.Contains(grantKey{tenant: 0}) {
		t.Errorf("%d are kept, or the oldest is", tokens.byGrant.Len())
	}
}
