// Command bench measures Spindle beside Codex's app-server: one driver, one
// scripted model and the same workloads, in one run. Run it from the
// repository's root. It exits with 1 if any work was not done or any target
// is missed, and with 2 for a bad flag. With -probes it measures how far
// Spindle scales.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spindle/spindle/internal/scripted"
)

const maxScale = 1000

// options say what a run measures, and how much.
type options struct {
	spindle, codex string
	// parent is where the run makes its one folder.
	parent    string
	workloads []workload
	systems   []system
	sizes     sizes
	// format is the one in which Spindle speaks to the model.
	format   scripted.Format
	markdown bool
	// unlimited leaves Spindle without quotas and budgets.
	unlimited bool
	layout    layout
	// probes, if there are any, run in place of the workloads.
	probes []probe
}

func main() {
	opts, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := benchmark(opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func benchmark(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	result, err := run(ctx, opts, os.Stderr)
	if ctx.Err() != nil {
		return errors.New("interrupted")
	}
	if err != nil {
		return err
	}
	result.print(os.Stdout, opts.markdown)
	return result.verdict()
}

func parseFlags() (opts options, err error) {
	flag.StringVar(&opts.spindle, "spindle", "bin/spindle", "the `path` of Spindle's binary")
	flag.StringVar(&opts.codex, "codex", nativeCodex("."), "the `path` of Codex's native binary")
	flag.StringVar(&opts.parent, "dir", defaultParent, "work within this `folder`, which should be on a disk and outside /tmp")
	flag.BoolVar(&opts.markdown, "markdown", false, "print the tables as Markdown")
	flag.BoolVar(&opts.unlimited, "unlimited", false, "run Spindle without quotas, budgets or a model's capacity")
	apart := flag.Bool("apart", false, "run each of Spindle's services in a process of its own, in place of spindle dev")
	probeNames := flag.String("probes", "", "in place of the workloads, load Spindle alone with a `list` of these: "+names(probes))
	workloadNames := flag.String("workloads", names(workloads), "the workloads to run, as a `list`")
	systemNames := flag.String("systems", names(systems), "the systems to measure, as a `list`; Spindle is given SPINDLE_PPROF")
	flag.StringVar((*string)(&opts.format), "format", string(scripted.Responses), fmt.Sprintf("the `API` in which Spindle calls the model: one of %s", scripted.Formats))
	scale := flag.Float64("scale", 1, "multiply the number of timed repeats by this `factor`")
	crowd := flag.Int("crowd", fullSizes.crowd, "the `number` of turns at once in the probe of that name")
	flag.Parse()
	if flag.NArg() > 0 {
		return opts, fmt.Errorf("unexpected argument %q: choose workloads with --workloads", flag.Arg(0))
	}
	if !(*scale > 0 && *scale <= maxScale) {
		return opts, fmt.Errorf("--scale must be above 0 and at most %d", maxScale)
	}
	if *crowd < 2 {
		return opts, errors.New("--crowd must be at least 2")
	}
	if formatKeys[opts.format] == "" {
		return opts, fmt.Errorf("--format must be one of %s", scripted.Formats)
	}
	if *apart {
		opts.layout.executors = 1
	}
	if *probeNames != "" {
		if opts.probes, err = choose(probes, *probeNames); err != nil {
			return opts, fmt.Errorf("--probes: %w", err)
		}
		*systemNames = spindleName
	}
	opts.sizes = fullSizes
	opts.sizes.scale, opts.sizes.crowd = *scale, *crowd
	if opts.workloads, err = choose(workloads, *workloadNames); err != nil {
		return opts, fmt.Errorf("--workloads: %w", err)
	}
	if opts.systems, err = choose(systems, *systemNames); err != nil {
		return opts, fmt.Errorf("--systems: %w", err)
	}
	return opts, nil
}

func names[T fmt.Stringer](all []T) string {
	var list []string
	for _, one := range all {
		list = append(list, one.String())
	}
	return strings.Join(list, ",")
}

// choose returns those that a list names, in their own order.
func choose[T fmt.Stringer](all []T, list string) ([]T, error) {
	wanted := strings.Split(list, ",")
	for _, name := range wanted {
		if !slices.ContainsFunc(all, func(one T) bool { return one.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, names(all))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !slices.Contains(wanted, one.String()) }), nil
}
