package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spindle/spindle/internal/localpg"
	"github.com/spindle/spindle/internal/scripted"
)

const floorSamples = 101

// floors are the median seconds of what no durable system can avoid.
type floors struct {
	command, commit float64
	// A round trip to the model is small both ways, or sends the long history, or gets the many deltas.
	roundTrip, longRoundTrip, streamRoundTrip float64
}

// turn commits its input, calls the model and commits the answer. Each step before
// the answer calls the model, commits the call, runs a tool and commits its result.
func (f floors) turn(roundTrip float64, steps int, tool float64) float64 {
	return float64(steps+1)*(roundTrip+2*f.commit) + float64(steps)*tool
}

func (r *runner) measureFloors(ctx context.Context) (f floors, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if f.commit, err = commitFloor(ctx, filepath.Join(r.dir, "postgres")); err != nil {
		return f, err
	}
	_, deltas := prose(r.sizes.deltas)
	var errs [4]error
	f.command, errs[0] = median(floorSamples, timed(func() error {
		bash := exec.CommandContext(ctx, "bash", "-c", "true")
		bash.Env = []string{searchPath}
		return bash.Run()
	}))
	f.roundTrip, errs[1] = r.roundTripFloor(ctx, 0, scripted.Text("Done."))
	f.longRoundTrip, errs[2] = r.roundTripFloor(ctx, r.sizes.historyBytes, scripted.Text("Done."))
	f.streamRoundTrip, errs[3] = r.roundTripFloor(ctx, 0, deltas)
	return f, errors.Join(errs[:]...)
}

func timed(work func() error) func() (time.Duration, error) {
	return func() (time.Duration, error) {
		began := time.Now()
		err := work()
		return time.Since(began), err
	}
}

// commitFloor uses a Postgres that is set up as `spindle dev` sets up its own, on the same disk.
func commitFloor(ctx context.Context, dir string) (_ float64, err error) {
	postgres, err := localpg.Start(ctx, dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	conn, err := pgx.Connect(ctx, postgres.URL("postgres"))
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "CREATE TABLE log (seq bigserial PRIMARY KEY, event text)"); err != nil {
		return 0, err
	}
	return median(floorSamples, timed(func() error {
		_, err := conn.Exec(ctx, "INSERT INTO log (event) VALUES ($1)", countCommand)
		return err
	}))
}

func (r *runner) roundTripFloor(ctx context.Context, historyBytes int, part scripted.Part) (float64, error) {
	reply, history := render(scripted.Responses, scripted.Reply{part}), strings.Repeat("x", historyBytes)
	return median(floorSamples, func() (time.Duration, error) {
		s := r.model.serve(reply)
		defer r.model.finish(s)
		body := history + s.prompt
		return timed(func() error { return r.post(ctx, body) })()
	})
}

func (r *runner) post(ctx context.Context, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.model.baseURL()+"/responses", strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := r.model.server.Client().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the model answered %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
