package terminal

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/spindle/spindle/internal/batch"
	"github.com/spindle/spindle/internal/text"
	"github.com/spindle/spindle/internal/wording"
)

var outcomeStyles = map[batch.Outcome]Style{batch.Passed: Green, batch.Failed: Red, batch.Limited: Red, batch.Error: Yellow}

// A Board shows a batch: a line for each task that ends and, on a terminal, the count so far. It is safe for concurrent use.
type Board struct {
	mu sync.Mutex
	page
	began        time.Time
	total, ended int
	counts       map[batch.Outcome]int
	usd          float64
	tokens       int64
}

// NewBoard returns the board of so many tasks, of which some have their results already.
func NewBoard(out io.Writer, look Look, total int, earlier []batch.Result) *Board {
	b := &Board{page: page{out: bufio.NewWriter(out), look: look}, began: time.Now(), total: total, counts: map[batch.Outcome]int{}}
	for _, result := range earlier {
		b.count(result)
	}
	if len(earlier) > 0 {
		b.line(span{Dim, fmt.Sprintf("Going on from %d of %s.", len(earlier), wording.Plural(int64(total), "task"))})
	}
	return b
}

func (b *Board) count(result batch.Result) {
	b.counts[result.Outcome]++
	b.ended, b.usd, b.tokens = b.ended+1, b.usd+result.USD, b.tokens+result.Tokens
}

// Show adds a result.
func (b *Board) Show(result batch.Result) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count(result)
	detail := "  " + wording.Duration(int64(result.Seconds*1000)) + ", " + spending(result.Tokens, result.USD)
	if result.Attempts > 1 {
		detail += fmt.Sprintf(", %d attempts", result.Attempts)
	}
	if result.Message != "" {
		detail += ": " + clip(text.OneLine(result.Message))
	}
	b.line(span{Dim, fmt.Sprintf("%*d/%d  ", len(fmt.Sprint(b.total)), b.ended, b.total)},
		span{outcomeStyles[result.Outcome], fmt.Sprintf("%-9s  ", result.Outcome)}, span{Plain, result.ID}, span{Dim, detail})
	return b.out.Flush()
}

// Tick should be called every TickInterval.
func (b *Board) Tick() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.status(b.tally()+" ·", time.Since(b.began))
	return b.out.Flush()
}

// Finish sums the batch up, and returns how many tasks have each outcome.
func (b *Board) Finish() (map[batch.Outcome]int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.line(span{Bold, b.tally()}, span{Dim, " · " + spending(b.tokens, b.usd) + " · " + wording.Duration(time.Since(b.began).Milliseconds())})
	return b.counts, b.out.Flush()
}

func (b *Board) tally() string {
	parts := []string{fmt.Sprintf("%d of %d ended", b.ended, b.total)}
	for _, outcome := range batch.Outcomes {
		if b.counts[outcome] > 0 {
			parts = append(parts, fmt.Sprint(b.counts[outcome], " ", outcome))
		}
	}
	return strings.Join(parts, ", ")
}

func spending(tokens int64, usd float64) string {
	if usd == 0 {
		return wording.Plural(tokens, "token")
	}
	return wording.Plural(tokens, "token") + ", " + wording.Dollars(int64(usd*1e9))
}
