package taskflags

import (
	"math"
	"time"

	"buf.build/go/protovalidate"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/spindle/spindle/internal/cli/internal/exit"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// limitFlags bound a turn.
type limitFlags struct {
	steps   int32
	running time.Duration
	tokens  int64
	usd     float64
}

func (f *limitFlags) register(flags *pflag.FlagSet) {
	flags.Int32Var(&f.steps, "max-steps", 0, "stop the turn after `N` steps (default 2000)")
	flags.DurationVar(&f.running, "max-time", 0, "stop the turn after it has worked for `DURATION`, such as 20m (default 12h)")
	flags.Int64Var(&f.tokens, "max-tokens", 0, "let the turn use at most `N` tokens")
	flags.Float64Var(&f.usd, "max-usd", 0, "let the turn cost at most `DOLLARS`, which needs prices for the model")
}

// parse returns nil if no flag is given.
func (f *limitFlags) parse() (*spindlev1.Limits, error) {
	limits := &spindlev1.Limits{
		MaxSteps: f.steps, MaxRunningSeconds: int32(min(math.Ceil(f.running.Seconds()), math.MaxInt32)), TurnTokens: f.tokens, TurnUsd: f.usd,
	}
	if f.running < 0 || protovalidate.Validate(limits) != nil {
		return nil, exit.Usage.Errorf("--max-steps, --max-time, --max-tokens and --max-usd cannot be negative, or over 10^15 tokens or 10^9 dollars")
	}
	if proto.Size(limits) == 0 {
		return nil, nil
	}
	return limits, nil
}
