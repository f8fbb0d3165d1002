package store

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/localpg/pgtest"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Run(m)) }

func TestATenantsPluginsAreBounded(t *testing.T) {
	captest.Cap(t)
	s, err := Open(t.Context(), pgtest.NewDatabase(t))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	tenant, err := s.CreateTenant(t.Context(), "full", nil, []byte("request"))
	if err != nil {
		t.Fatal(err)
	}
	put := func(id int, size int64, fits bool) {
		t.Helper()
		err := s.PutPlugin(t.Context(), uuid.MustParse(tenant.GetId()), &spindlev1.Plugin{Id: strconv.Itoa(id), Size: size})
		if refusal, refused := errors.AsType[*RefusalError](err); fits && err != nil || !fits && (!refused || refusal.Code != codes.ResourceExhausted) {
			t.Fatalf("plugin %d, of %d bytes, gives %v", id, size, err)
		}
	}
	put(0, maxPluginBytes, true)
	put(1, 1, false)
	for id := range maxPlugins {
		put(id, 1, true)
	}
	put(maxPlugins, 1, false)
	put(0, 2, true)
}
