package codemode

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spindle/spindle/services/orchestrator/internal/extension"
)

const (
	pragmaPrefix   = "// @exec:"
	maxSourceBytes = 1 << 20
)

var (
	execYield = extension.Timeout{Usual: 30 * time.Second, Most: time.Hour}
	waitYield = extension.Timeout{Usual: 10 * time.Second, Most: time.Hour}
)

// A pragma is what a script's first line may say.
type pragma struct {
	YieldTimeMS     *float64 `json:"yield_time_ms"`
	MaxOutputTokens float64  `json:"max_output_tokens"`
}

// readPragma leaves the line in the source, where it is a comment, so that errors have the model's own line numbers.
func readPragma(source string) (p pragma, _ error) {
	if strings.TrimSpace(source) == "" {
		return p, errors.New("exec takes JavaScript source, and got none")
	} else if len(source) > maxSourceBytes {
		return p, fmt.Errorf("a script may have at most %d KiB", maxSourceBytes>>10)
	}
	first, _, _ := strings.Cut(strings.TrimSpace(source), "\n")
	given, has := strings.CutPrefix(first, pragmaPrefix)
	if !has {
		return p, nil
	}
	decoder := json.NewDecoder(strings.NewReader(given))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&p); err != nil {
		return p, fmt.Errorf("the script was not run: after %q must come a JSON object with only the numbers yield_time_ms and max_output_tokens: %w", pragmaPrefix, err)
	}
	return p, nil
}

// A cellID is a string to models, which now and then send the number that it holds.
type cellID string

func (id *cellID) UnmarshalJSON(data []byte) error {
	*id = cellID(strings.Trim(string(data), `"`))
	return nil
}

func (id cellID) number() int32 {
	number, _ := strconv.ParseInt(string(id), 10, 32) // No cell has zero.
	return int32(number)
}
