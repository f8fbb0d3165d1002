package catalog

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
	"github.com/spindle/spindle/internal/config"
)

func TestAListOfModelsIsBounded(t *testing.T) {
	captest.Cap(t)
	entries := make([]string, 5000)
	for i := range entries {
		entries[i] = fmt.Sprintf(`{"id":"m%d"}`, i)
	}
	c := New("ours", "", config.Provider{})
	if err := c.Update([]byte(`{"data":[` + strings.Join(entries, ",") + `]}`)); err != nil {
		t.Fatal(err)
	}
	if got := len(*c.listed.Load()); got != 4096 {
		t.Errorf("%d models were taken", got)
	}
}
