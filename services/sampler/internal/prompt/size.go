package prompt

import (
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/spindle/spindle/services/sampler/internal/wire"
)

const (
	// smallestWindow is the least that a server is known to cut a prompt down to, in tokens.
	smallestWindow = 1024
	// A step's count of tokens is at most a half of its bytes, and these for what surrounds an item or for an image.
	mostForItem, mostForImage = 32, 4096
)

// A Size bounds a prompt's count of tokens, whatever the tokenizer: none puts two words in one token.
// It leaves out reasoning and schemas, which a chat template may drop.
type Size struct {
	words int64
	// These are for what the last request cannot have had, and so no server has cached.
	newWords, mostNew int64
	inReply           bool
	// mostReasoning bounds the tokens of reasoning, and surplus is what the prompt is known to have beyond its words.
	mostReasoning int64
	surplus       *atomic.Int64
}

// Least returns the fewest tokens that the prompt can have, with a margin.
func (s *Size) Least() int64 { return withMargin(s.words + s.surplus.Load()) }

// Learn takes a count of this prompt, which holds for all that extend it if the server never changes its way of counting.
func (s *Size) Learn(counted int64) {
	s.surplus.Store(max(s.surplus.Load(), counted-s.words-s.mostReasoning))
}

func withMargin(words int64) int64 { return words * 4 / 5 }

// WasCut reports whether a server that counted this much input must have left some out.
func (s *Size) WasCut(counted int64) bool {
	// Some servers count only what they did not find in their cache, and do not say so.
	onlyTheNew := counted >= withMargin(s.newWords) && counted <= s.mostNew
	return counted >= smallestWindow && counted < s.Least() && !onlyTheNew
}

func (s *Size) startStep() { s.newWords, s.mostNew = 0, 0 }

func (s *Size) addItem(item wire.Entry) {
	fromModel := item.FromModel()
	if fromModel && !s.inReply {
		s.startStep()
	}
	s.inReply, s.mostNew = fromModel, s.mostNew+mostForItem
	s.add(item.GetToolCall().GetArguments())
	for _, thought := range item.GetReasoning().GetContent() {
		s.mostNew, s.mostReasoning = s.mostNew+int64(len(thought)/2), s.mostReasoning+int64(len(thought)/2)
	}
	for _, piece := range slices.Concat(item.GetMessage().GetContent(), item.GetToolOutput().GetContent()) {
		if s.add(piece.GetText()); piece.GetImage() != nil {
			s.mostNew += mostForImage
		}
	}
	if fromModel {
		s.newWords = 0 // A server may have cached what it wrote itself.
	}
}

// add counts runs of letters and digits.
func (s *Size) add(text string) {
	words, inWord := int64(0), false
	for i := range len(text) {
		c := text[i]
		isLetter := c|0x20-'a' < 26 || c-'0' < 10 || c >= utf8.RuneSelf
		if isLetter && !inWord {
			words++
		}
		inWord = isLetter
	}
	s.words, s.newWords, s.mostNew = s.words+words, s.newWords+words, s.mostNew+int64(len(text)/2)
}
