package mcpclient

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/spindle/spindle/internal/captest"
)

func TestAFormWithAReferenceIsDeclinedInAnySpelling(t *testing.T) {
	captest.Cap(t)
	for key, want := range map[string]bool{"title": true, "$ref": false, "$REF": false, `\u0024Ref`: false, "$dynamicRef": false, "$DYNAMICref": false} {
		var params mcp.ElicitParams
		if err := json.Unmarshal([]byte(`{"requestedSchema":{"type":"object","`+key+`":"#"}}`), &params); err != nil {
			t.Fatal(err)
		}
		if _, fits := (&connection{link: &program{}}).question(&params); fits != want {
			t.Errorf("a form with %s fits: %t", key, fits)
		}
	}
}
