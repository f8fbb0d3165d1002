package prompt_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/spindle/spindle/internal/captest"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/sampler/internal/prompt"
	"github.com/spindle/spindle/services/sampler/internal/responses"
	"github.com/spindle/spindle/services/sampler/internal/wire"
)

func TestAPromptIsBounded(t *testing.T) {
	captest.Cap(t)
	p, err := prompt.New(responses.Format{}, &samplerv1.Setup{Model: &samplerv1.Model{}}, &wire.Body{})
	if err != nil {
		t.Fatal(err)
	}
	mebibyte := strings.Repeat("x", 1<<20)
	for size := 1; size <= 128; size++ {
		message := &samplerv1.Message{Role: spindlev1.Role_ROLE_USER, Content: []*samplerv1.Content{{Kind: &samplerv1.Content_Text{Text: mebibyte}}}}
		err := p.Append([]*samplerv1.Item{{Kind: &samplerv1.Item_Message{Message: message}}})
		if errors.Is(err, prompt.ErrTooLarge) != (size == 128) {
			t.Fatalf("at %d MiB of text: %v", size, err)
		}
	}
}
