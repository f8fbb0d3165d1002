package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/e2e/chaos/script"
	"github.com/spindle/spindle/e2e/deploy/loopback"
	"github.com/spindle/spindle/e2e/rig"
	"github.com/spindle/spindle/internal/scripted"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func TestTurnOutlivesItsOwnerWithNoClient(t *testing.T) {
	t.Parallel()
	started, answered, release := make(chan struct{}, 8), make(chan struct{}, 8), make(chan struct{})
	w := startWitness(t, func(r *http.Request) {
		started <- struct{}{}
		select {
		case <-release:
		case <-r.Context().Done():
		}
	})
	c := startCluster(t, rig.Binary(), &scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Reply{script.Command("curl -fsS " + w.url + "/once && echo survived")}
		}
		answered <- struct{}{}
		return scripted.Reply{scripted.Text(r.LastOutput())}
	}}, w)
	created := c.begin(t, "Go.", w)
	receive(t, started)

	owner, err := c.owner(t.Context(), created.GetThread().GetId())
	must(t, err)
	killed := time.Now()
	owner.kill()
	must(t, eventually(t.Context(), func(ctx context.Context) error {
		if next, err := c.owner(ctx, created.GetThread().GetId()); err != nil || next == owner {
			return errors.Join(errors.New("nobody takes the thread over"), err)
		}
		return nil
	}))
	t.Logf("taken over after %v", time.Since(killed))
	close(release)
	receive(t, answered)

	must(t, owner.start(t.Context()))
	if turn := c.await(t, created); !strings.Contains(turn.GetAnswer(), "survived") {
		t.Errorf("the turn ended as %v, want it to answer with the command's output", turn)
	}
	if starts := w.seen()["once"]; starts != 1 {
		t.Errorf("the command started %d times", starts)
	}
}

func TestPoisonThreadFailsAlone(t *testing.T) {
	t.Parallel()
	poisoned, release, w := make(chan struct{}, 64), make(chan struct{}), startWitness(t, nil)
	c := startCluster(t, rig.Binary(), &scripted.Server{Respond: func(r *scripted.Request) scripted.Reply {
		if r.UserText() == "poison" {
			poisoned <- struct{}{}
			return scripted.Reply{scripted.Silence()}
		}
		// A bystander's steps are slow, so that it is in the middle of one at every crash.
		select {
		case <-release:
			return scripted.Reply{scripted.Text("Unharmed.")}
		default:
			return scripted.Reply{scripted.Delay(time.Second), script.Command("true")}
		}
	}}, w)
	var bystanders []*spindlev1.CreateThreadResponse
	for range 4 {
		bystanders = append(bystanders, c.begin(t, "bystander", w))
	}
	poison := c.begin(t, "poison", w)

	turn, crashes := c.crashOwners(t, poison, poisoned)
	t.Logf("after %d crashes: %v", crashes, turn.GetError())
	if turn.GetStatus() != spindlev1.TurnStatus_TURN_STATUS_FAILED || turn.GetError().GetMessage() == "" {
		t.Errorf("the poison turn ended as %v, want it failed with a reason", turn)
	}
	close(release)
	for _, bystander := range bystanders {
		if turn := c.await(t, bystander); turn.GetAnswer() != "Unharmed." {
			t.Errorf("a bystander's turn ended as %v", turn)
		}
	}
}

// crashOwners kills and restarts a thread's owner at each of its requests, until its turn ends.
func (c *cluster) crashOwners(t *testing.T, created *spindlev1.CreateThreadResponse, requests <-chan struct{}) (turn *spindlev1.Turn, crashes int) {
	t.Helper()
	must(t, eventually(t.Context(), func(ctx context.Context) (err error) {
		select {
		case <-requests:
			owner, err := c.owner(ctx, created.GetThread().GetId())
			must(t, err)
			owner.kill()
			must(t, owner.start(ctx))
			crashes++
		default:
		}
		turn, err = c.turn(ctx, created, 0)
		return err
	}))
	return turn, crashes
}

// begin starts a thread on the first orchestrator.
func (c *cluster) begin(t *testing.T, text string, w *witness) *spindlev1.CreateThreadResponse {
	t.Helper()
	created, err := c.apis[0].Threads.CreateThread(t.Context(), &spindlev1.CreateThreadRequest{Input: &spindlev1.Input{Text: text}, Settings: w.settings()})
	must(t, err)
	return created
}

// turn returns a thread's first turn, or an error if that has not ended after the wait.
func (c *cluster) turn(ctx context.Context, created *spindlev1.CreateThreadResponse, wait time.Duration) (*spindlev1.Turn, error) {
	turn, err := c.apis[0].Threads.GetTurn(ctx, &spindlev1.GetTurnRequest{
		ThreadId: created.GetThread().GetId(), TurnId: created.GetRouting().GetTurnId(), Wait: durationpb.New(wait),
	})
	if err == nil && turn.GetEndTime() == nil {
		err = fmt.Errorf("turn %s goes on", turn.GetId())
	}
	return turn, err
}

func (c *cluster) await(t *testing.T, created *spindlev1.CreateThreadResponse) (turn *spindlev1.Turn) {
	t.Helper()
	must(t, eventually(t.Context(), func(ctx context.Context) (err error) {
		turn, err = c.turn(ctx, created, time.Minute)
		return err
	}))
	return turn
}

// owner asks Postgres, since a call to the API could itself make a node claim the thread.
func (c *cluster) owner(ctx context.Context, threadID string) (*node, error) {
	conn, err := pgx.Connect(ctx, loopback.PostgresURL(c.postgres.Address))
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	var address string
	const query = "SELECT n.address FROM orchestrator.threads t JOIN orchestrator.nodes n ON n.id = t.owner WHERE t.id = $1"
	if err := conn.QueryRow(ctx, query, threadID).Scan(&address); err != nil {
		return nil, fmt.Errorf("find the thread's owner: %w", err)
	}
	i := slices.IndexFunc(c.orchestrators, func(n *node) bool { return n.advertised == address })
	if i < 0 {
		return nil, fmt.Errorf("the thread's owner is at %s, where there is no orchestrator", address)
	}
	return c.orchestrators[i], nil
}

func receive(t *testing.T, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(rig.Patience):
		t.Fatal("gave up waiting")
	}
}
