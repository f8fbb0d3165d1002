package mcpclient

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAFormWithAReferenceIsDeclinedInAnySpelling(t *testing.T) {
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
