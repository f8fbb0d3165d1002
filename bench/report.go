package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

const (
	absent = "-"
	passed = "pass"
	missed = "MISS"
	failed = "FAILED"
)

// A report is all that a run found.
type report struct {
	machine string
	sizes   sizes
	floors  floors
	rows    []row
	// findings are those of probes. A report has either these or rows.
	findings []finding
}

// A row has one workload's results, by system.
type row struct {
	workload
	results map[string]result
}

// A result's figure means nothing if it has an error.
type result struct {
	figure float64
	note   string
	err    error
}

// A unit writes a figure.
type unit func(float64) string

func seconds(figure float64) string {
	if figure < 1e-3 {
		return rounded(figure*1e6) + " µs"
	}
	return rounded(figure*1e3) + " ms"
}

func factor(figure float64) string { return rounded(figure) + "x" }

func megabytes(figure float64) string { return rounded(figure/1e6) + " MB" }

// rounded keeps about three digits, and no more than two of them after the point.
func rounded(n float64) string {
	decimals := 2
	for limit := 10.0; decimals > 0 && math.Abs(n) >= limit; limit *= 10 {
		decimals--
	}
	return fmt.Sprintf("%.*f", decimals, n)
}

func (r result) format(u unit) string {
	if r.err != nil {
		return failed
	}
	return u(r.figure)
}

func (r row) figure(system string) string {
	if measured, ok := r.results[system]; ok {
		return measured.format(r.unit)
	}
	return absent
}

// judge compares a row with its target, if both sides of the ratio were measured.
func (r row) judge(f floors) (ratio, verdict string) {
	spindle, hasSpindle := r.results[spindleName]
	codex, hasCodex := r.results[codexName]
	var times float64
	var met bool
	switch {
	case spindle.err != nil || codex.err != nil:
		return absent, failed
	case hasSpindle && r.growth:
		times, met = spindle.figure, spindle.figure <= r.target
	case hasSpindle && r.throughAPI:
		times = spindle.figure / f.command
		met = times <= r.target
	case hasSpindle && hasCodex:
		// Memory may shrink, which is as good as no growth.
		times = codex.figure / max(spindle.figure, 0)
		met = times >= r.target
	default:
		return absent, absent
	}
	if met {
		return rounded(times) + "x", passed
	}
	return rounded(times) + "x", missed
}

// verdict returns every check that failed, and the targets that were missed.
func (r *report) verdict() error {
	var errs []error
	var misses []string
	for _, row := range r.rows {
		for _, sys := range systems {
			if err := row.results[sys.name].err; err != nil {
				errs = append(errs, fmt.Errorf("%s on %s: %w", row, sys, err))
			}
		}
		if _, verdict := row.judge(r.floors); verdict == missed {
			misses = append(misses, row.name)
		}
	}
	for _, f := range r.findings {
		if f.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", f.probe, f.err))
		} else if f.verdict() == missed {
			misses = append(misses, f.probe)
		}
	}
	if len(misses) > 0 {
		errs = append(errs, fmt.Errorf("missed the target of %s", strings.Join(slices.Compact(misses), ", ")))
	}
	return errors.Join(errs...)
}

func (r *report) print(w io.Writer, markdown bool) {
	fmt.Fprintf(w, "\nMachine: %s\n", r.machine)
	if len(r.findings) > 0 {
		findingTable(r.findings).print(w, markdown)
		return
	}
	beside := table{{"Workload", "Codex", "Spindle", "Cheaper by", "At least", "Result", "Floor"}}
	direct := table{{"Workload", "Bare command", "Spindle", "Dearer by", "At most", "Result", "Floor"}}
	notes := table{{"Workload", "System", "Note"}}
	for _, row := range r.rows {
		switch {
		case row.throughAPI:
			direct = append(direct, r.cells(row, seconds(r.floors.command)))
		case row.growth:
			direct = append(direct, r.cells(row, absent))
		default:
			beside = append(beside, r.cells(row, row.figure(codexName)))
		}
		for _, sys := range systems {
			if note := row.results[sys.name].note; note != "" {
				notes = append(notes, []string{row.name, sys.name, note})
			}
		}
	}
	for _, t := range []table{beside, direct, r.floorTable(), notes} {
		t.print(w, markdown)
	}
}

func (r *report) cells(row row, other string) []string {
	ratio, verdict := row.judge(r.floors)
	floor := absent
	if row.floor != nil {
		floor = row.unit(row.floor(r.floors, r.sizes))
	}
	return []string{row.name, other, row.figure(spindleName), ratio, fmt.Sprintf("%gx", row.target), verdict, floor}
}

func (r *report) floorTable() table {
	return table{
		{"Floor", "Median"},
		{"bash -c true", seconds(r.floors.command)},
		{"a durable Postgres commit of one row", seconds(r.floors.commit)},
		{"a round trip to the model", seconds(r.floors.roundTrip)},
		{fmt.Sprintf("the same, sending %d KB", r.sizes.historyBytes/1000), seconds(r.floors.longRoundTrip)},
		{fmt.Sprintf("the same, receiving %d deltas", r.sizes.deltas), seconds(r.floors.streamRoundTrip)},
	}
}

// A table's first row is its heading. With no other, it prints nothing.
type table [][]string

func (t table) print(w io.Writer, markdown bool) {
	if len(t) == 1 {
		return
	}
	fmt.Fprintln(w)
	aligned := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	defer aligned.Flush()
	for i, cells := range t {
		if !markdown {
			fmt.Fprintln(aligned, strings.Join(cells, "\t"))
			continue
		}
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintln(w, strings.Repeat("|---", len(cells))+"|")
		}
	}
}

func describeMachine() string {
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease") // The figures stand without it.
	processor := cmp.Or(readFields("/proc/cpuinfo")["model name"], runtime.GOARCH)
	return fmt.Sprintf("%d cores of %s, Linux %s", runtime.NumCPU(), processor, strings.TrimSpace(string(kernel)))
}
