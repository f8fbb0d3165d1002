package fanout

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
)

func TestNestedLoopsDoEverythingOnce(t *testing.T) {
	t.Parallel()
	for _, crew := range []Crew{NewCrew(0), NewCrew(3), NewReserve(3)} {
		var done [20][20]atomic.Int32
		err := crew.Each(len(done), func(i int) error {
			return crew.Each(len(done[i]), func(j int) error { done[i][j].Add(1); return nil })
		})
		for i := range 400 {
			if times := done[i/20][i%20].Load(); times != 1 || err != nil {
				t.Fatalf("number %d was done %d times: %v", i, times, err)
			}
		}
	}
}

func TestAReserveJoinsALoopThatIsUnderWay(t *testing.T) {
	t.Parallel()
	crew := NewReserve(2)
	var together sync.WaitGroup
	together.Add(3)
	_ = crew.Each(4, func(i int) error {
		if i == 0 {
			crew.CallUp()
		} else {
			together.Done()
			together.Wait() // This hangs unless three work at once.
		}
		return nil
	})
}

func TestAnErrorEndsTheLoop(t *testing.T) {
	t.Parallel()
	failure, calls := errors.New("failure"), 0
	if err := NewCrew(0).Each(10, func(int) error { calls++; return failure }); !errors.Is(err, failure) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
