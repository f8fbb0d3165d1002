package admission

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"github.com/spindle/spindle/internal/captest"
	samplerv1 "github.com/spindle/spindle/proto/spindle/sampler/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/orchestrator/internal/extension"
	"github.com/spindle/spindle/services/orchestrator/internal/share"
	"github.com/spindle/spindle/services/orchestrator/internal/thread"
)

// recorded gives each turn the configuration that it started with.
type recorded struct{}

func (recorded) Get(_ context.Context, _ uuid.UUID, lastKnown func() (*spindlev1.TenantConfiguration, error)) (*spindlev1.TenantConfiguration, error) {
	return lastKnown()
}

// A tally is a journal that counts its uses.
type tally struct{ uses int }

func (j *tally) Commit(func(*thread.Log)) error { j.uses++; return nil }
func (j *tally) Stage(func(*thread.Log)) error  { j.uses++; return nil }
func (j *tally) Read(func(*thread.Log)) error   { j.uses++; return nil }

// withoutArbiter returns a gate at which nothing that is limited is ever granted.
func withoutArbiter() (*Gate, *extension.Registry) {
	gate := New(Config{Tenants: recorded{}, Shares: share.New(share.Config{})})
	return gate, extension.NewRegistry(gate.Register)
}

func turnWith(allowance *spindlev1.Allowance) *extension.Turn {
	return &extension.Turn{
		Thread: extension.Thread{Environments: []*spindlev1.Environment{{}}}, Journal: &tally{}, Tenant: &spindlev1.TenantConfiguration{Allowance: allowance},
	}
}

func TestWorkThatNothingLimitsNeedsNoArbiterLedgerOrCommit(t *testing.T) {
	_, hooks := withoutArbiter()
	turn := turnWith(nil)
	_, err := hooks.RequestGate(t.Context(), turn, extension.Request{Model: &samplerv1.Model{}})
	for _, gate := range hooks.TurnGates {
		_, refusal := gate(t.Context(), turn)
		err = errors.Join(err, refusal)
	}
	if err := errors.Join(err, hooks.BeforeStep[0](t.Context(), turn)); err != nil || turn.Journal.(*tally).uses > 0 {
		t.Errorf("got %v, and %+v of the journal", err, turn.Journal)
	}
}

func TestAWaitEndsAfterADay(t *testing.T) {
	captest.Cap(t)
	synctest.Test(t, func(t *testing.T) {
		gate, _ := withoutArbiter()
		turn, began := turnWith(&spindlev1.Allowance{Quotas: &spindlev1.Quotas{RunningTurns: 1}}), time.Now()
		_, forPlace := gate.awaitPlace(t.Context(), turn)
		_, forModel := gate.admitRequest(t.Context(), turn, extension.Request{Model: &samplerv1.Model{MaxConcurrentRequests: 1}})
		if !errors.Is(forPlace, errWaitedTooLong) || !errors.Is(forModel, errWaitedTooLong) || time.Since(began) != 2*24*time.Hour {
			t.Errorf("got %v and %v after %v", forPlace, forModel, time.Since(began))
		}
	})
}

func TestUrgentRequestsHaveARateOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, _ := withoutArbiter()
		for perMinute, want := range map[int32][]int{5: {5, 600, 600}, 100: {100, 1000, 1000}} {
			tenant, allowed := uuid.New(), []int{0, 0, 0}
			for i, lane := range []Lane{LaneUsual, LaneUrgent, LaneKeys} {
				for gate.CountRequest(tenant, &spindlev1.Quotas{RequestsPerMinute: perMinute}, lane) == nil {
					allowed[i]++
				}
			}
			if !slices.Equal(allowed, want) {
				t.Errorf("at %d a minute, got %v", perMinute, allowed)
			}
		}
	})
}

func TestAnyBudgetRulesOutAPrewarm(t *testing.T) {
	_, hooks := withoutArbiter()
	ofTurn := turnWith(nil)
	ofTurn.Settings = &spindlev1.Settings{Limits: &spindlev1.Limits{TurnTokens: 1}}
	vetoes := hooks.PrewarmVetoes[0]
	if vetoes(turnWith(nil)) || !vetoes(ofTurn) || !vetoes(turnWith(&spindlev1.Allowance{Budget: &spindlev1.TenantBudget{Usd: 1}})) {
		t.Error("the veto does not follow the budgets")
	}
}

func TestAResponseIsBoundedByItsModelOrWithinItsWindow(t *testing.T) {
	for want, request := range map[int64]extension.Request{
		128_000: {Model: &samplerv1.Model{ContextWindow: 200_000, MaxOutputTokens: 128_000}},
		32_768:  {Model: &samplerv1.Model{ContextWindow: 272_000}, LikelyInput: 100_000},
		6000:    {Model: &samplerv1.Model{ContextWindow: 16_000}, LikelyInput: 8000},
		1000:    {Model: &samplerv1.Model{ContextWindow: 16_000}, LikelyInput: 14_000},
	} {
		if got := outputTokens(request); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestStorageGoesByTheLastMeasurementWhileTheNextIsLateOrFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		results := make(chan int64, 1)
		gate := New(Config{StoredBytes: func(ctx context.Context, _ uuid.UUID) (int64, error) {
			select {
			case bytes := <-results:
				return bytes, nil
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}})
		defer gate.Close()
		expect := func(when string, refused bool, wait time.Duration) {
			t.Helper()
			began := time.Now()
			err := gate.AdmitBytes(t.Context(), uuid.Nil, &spindlev1.Quotas{StorageBytes: 100}, 1)
			if (err != nil) != refused || time.Since(began) != wait {
				t.Errorf("%s: got %v after %v", when, err, time.Since(began))
			}
		}
		results <- 200
		expect("measured", true, 0)
		expect("late", true, 10*time.Second)
		expect("still late", true, 0)
		time.Sleep(6 * time.Minute)
		expect("failed", true, 0)
		time.Sleep(5 * time.Minute)
		expect("late again", true, 10*time.Second)
		results <- 50
		synctest.Wait()
		expect("measured at last", false, 0)
	})
}

func TestABusyTenantWaitsOnlyForItsFirstMeasurement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stored atomic.Int64
		gate := New(Config{StoredBytes: func(context.Context, uuid.UUID) (int64, error) {
			time.Sleep(time.Second)
			return stored.Load(), nil
		}})
		defer gate.Close()
		waits := 0
		admits := func() bool {
			time.Sleep(time.Second)
			began := time.Now()
			err := gate.AdmitBytes(t.Context(), uuid.Nil, &spindlev1.Quotas{StorageBytes: 100}, 1)
			if time.Since(began) > 0 {
				waits++
			}
			return err == nil
		}
		for range 300 {
			admits()
		}
		if waits != 1 {
			t.Errorf("%d requests waited", waits)
		}
		stored.Store(200)
		for since := 0; admits(); since++ {
			if since > freshnessFactor {
				t.Fatal("the measurement has outlived its time")
			}
		}
	})
}
