package mcp

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/spindle/spindle/internal/captest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

func TestAliasesAreLegalDistinctAndStable(t *testing.T) {
	legal := regexp.MustCompile(`^[A-Za-z0-9_]{1,64}$`)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`(a{62})?[a_.é-]{0,4}`), 1, 20, rapid.ID).Draw(t, "names")
		all := aliases("", names)
		for i, alias := range all {
			if !legal.MatchString(alias) || slices.Index(all, alias) != i || legal.MatchString(names[i]) && alias != names[i] {
				t.Fatalf("%q becomes %q, among %q", names[i], alias, all)
			}
		}
		slices.Reverse(names)
		reversed := aliases("", names)
		if slices.Reverse(reversed); !slices.Equal(reversed, all) {
			t.Fatalf("in another order, %q become %q", all, reversed)
		}
	})
}

func TestWhichCallsNeedConsent(t *testing.T) {
	yes, no := new(true), new(false)
	for _, test := range []struct {
		tool         *spindlev1.McpTool
		auto, writes bool
	}{
		{&spindlev1.McpTool{}, true, true},
		{&spindlev1.McpTool{ReadOnly: true}, false, false},
		{&spindlev1.McpTool{ReadOnly: true, Destructive: yes}, true, false},
		{&spindlev1.McpTool{Destructive: no}, true, true},
		{&spindlev1.McpTool{OpenWorld: no}, true, true},
		{&spindlev1.McpTool{Destructive: no, OpenWorld: yes}, true, true},
		{&spindlev1.McpTool{Destructive: no, OpenWorld: no}, false, true},
	} {
		prompt := spindlev1.McpApprovalMode_MCP_APPROVAL_MODE_PROMPT
		for mode, want := range map[spindlev1.McpApprovalMode]bool{modeAuto: test.auto, modeWrites: test.writes, modeApprove: false, prompt: true} {
			if needsConsent(mode, test.tool) != want {
				t.Errorf("under %v, {%v} needs consent: %v", mode, test.tool, !want)
			}
		}
	}
}

type servers map[string]*spindlev1.McpServer

func (s servers) Servers(context.Context, *extension.Turn) (map[string]*spindlev1.McpServer, error) {
	return s, nil
}

func TestSettingsAmendContributedServers(t *testing.T) {
	captest.Cap(t)
	contributed := servers{"amended": {Command: "a"}, "off": {Command: "b"}, "replaced": {Command: "c", Args: []string{"d"}}}
	settings := &spindlev1.Settings{McpServers: servers{"amended": {Args: []string{"e"}}, "off": {Enabled: new(false)}, "replaced": {Command: "f"}}}
	for i := range maxServers - 1 {
		settings.McpServers[fmt.Sprintf("z%02d", i)] = &spindlev1.McpServer{Command: "g"}
	}
	all, err := serversOf(t.Context(), contributed, &extension.Turn{Settings: settings, Notes: &sync.Map{}})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprintf("%s%s %s%s; %v", all[0].definition.GetCommand(), all[0].definition.GetArgs(), all[1].definition.GetCommand(), all[1].definition.GetArgs(), all[maxServers].barred)
	if want := "a[e] f[]; a thread may have 64 servers"; got != want || len(contributed["amended"].GetArgs()) > 0 {
		t.Errorf("got %q, want %q, from %v", got, want, contributed)
	}
}

// oneBlob has the same data under every hash, and counts its reads.
type oneBlob struct {
	extension.Blobs
	data  []byte
	reads int
}

func (b *oneBlob) Get(context.Context, string) ([]byte, error) {
	b.reads++
	return b.data, nil
}

func TestTheShelfIsBounded(t *testing.T) {
	captest.Cap(t)
	encoded, err := proto.Marshal(&spindlev1.McpCatalog{Instructions: strings.Repeat("a", maxShelfBytes/4)})
	if err != nil {
		t.Fatal(err)
	}
	s, blobs := newShelf(), &oneBlob{data: encoded}
	for hash := range strings.SplitSeq("a b c a d a b", " ") {
		if _, err := s.get(t.Context(), extension.Thread{Blobs: blobs}, &server{}, hash); err != nil || s.size > maxShelfBytes {
			t.Fatalf("the shelf has %d bytes: %v", s.size, err)
		}
	}
	if blobs.reads != 5 {
		t.Errorf("there were %d reads, want one for each catalog, and another for the one that was dropped", blobs.reads)
	}
}
