package prompt

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func say(p *Projection, text string) {
	said := &spindlev1.UserMessage{Parts: []*spindlev1.Part{{Kind: &spindlev1.Part_Text{Text: text}}}}
	p.Apply(&spindlev1.Event{Kind: &spindlev1.Event_ItemCompleted{ItemCompleted: &spindlev1.Item{Kind: &spindlev1.Item_UserMessage{UserMessage: said}}}})
}

func step(p *Projection, setup string, counted int64) {
	p.Apply(&spindlev1.Event{Kind: &spindlev1.Event_StepStarted{StepStarted: &spindlev1.StepStarted{SetupSha256: setup}}})
	p.Apply(&spindlev1.Event{Kind: &spindlev1.Event_StepCompleted{StepCompleted: &spindlev1.StepCompleted{Usage: &spindlev1.Usage{InputTokens: counted}}}})
}

// The worst tokenizer has a token for each byte of each text as JSON.
func TestTheBoundHoldsForTheWorstTokenizer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var p Projection
		worst := int64(0)
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`x[\x00-\x25a-zé漢\\]{0,40}`), 1, 8).Draw(t, "texts") {
			text = strings.Repeat(text, 100)
			say(&p, text)
			encoded, _ := json.Marshal(text)
			worst += int64(len(encoded))
			if got := p.Prompt().MostTokens("s", 0, 0); got < worst || p.Prompt().Without(0).ForSummary("").MostTokens("s", 0, 0) <= got {
				t.Fatalf("the bound is %d, and the count %d", got, worst)
			}
			if rapid.Bool().Draw(t, "step") {
				step(&p, "s", worst)
			}
		}
	})
}

func TestAProvidersCountTightensTheBoundOnlyWhereItHolds(t *testing.T) {
	for name, test := range map[string]struct {
		counted int64
		setup   string
		tight   bool
	}{
		"the same setup":           {25_000, "s", true},
		"another model or tools":   {25_000, "other", false},
		"only what was not cached": {500, "s", false},
	} {
		var p Projection
		say(&p, strings.Repeat("word ", 20_000))
		step(&p, "s", test.counted)
		if got := p.Prompt().MostTokens(test.setup, 1000, 0); got < 30_000 != test.tight {
			t.Errorf("%s: the bound is %d", name, got)
		}
	}
}
