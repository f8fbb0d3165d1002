package prompt_test

import (
	"bytes"
	"testing"

	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/responses"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

func TestATenantsThreadsShareASetupAndNothingThatFollowsIt(t *testing.T) {
	setups := prompt.NewSetups()
	start := func(tenant, instructions, rest string) *wire.Body {
		body := &wire.Body{}
		p, err := prompt.New(responses.Format{}, &samplerv1.Setup{Model: &samplerv1.Model{Instructions: instructions}}, body)
		if err != nil {
			t.Fatal(err)
		}
		setups.Share(tenant, p)
		body.Syntax(rest)
		return body
	}
	first, second := start("a", "same", "first"), start("a", "same", "second")
	shares := func(other *wire.Body) bool { return &first.Pages()[0][0] == &other.Pages()[0][0] }
	if !shares(second) || shares(start("b", "same", "")) || shares(start("a", "other", "")) {
		t.Error("a setup is to be shared exactly if its tenant and its bytes are the same")
	}
	if got := bytes.Join(first.Pages(), nil); !bytes.HasSuffix(got, []byte("first")) || len(got) != first.Len() {
		t.Errorf("the first body is now %s", got)
	}
}
