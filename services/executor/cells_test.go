package executor_test

import (
	"fmt"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spindle/spindle/internal/captest"
	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

// TestCellsAndFiltersWorkOnEachRuntime uses an image, which has nothing that the host's programs need.
func TestCellsAndFiltersWorkOnEachRuntime(t *testing.T) {
	t.Parallel()
	captest.Cap(t)
	onEachRuntime(t, func(t *testing.T, n *node) {
		a := n.agent(inImage(t, v1.Config{}))
		request := a.request(`read -r line </dev/stdin; echo "$line $WHO"; echo apart >/dev/stderr`)
		request.Filter = &executorv1.Filter{Input: []byte("given\n"), Variables: []string{"WHO=hook"}}
		if got := a.send(request); got.text() != "given hook\n" || string(got.GetErrors()) != "apart\n" {
			t.Errorf("a filter gives %+v", got)
		}

		start := &executorv1.StartCellRequest{
			Scope: a.scope(), Call: a.newCall(), Tools: []string{"echo"}, MaxHeapBytes: 64 << 20, MaxCompute: durationpb.New(time.Minute), Timezone: "UTC",
			Source: `text("before"); yield_control(); text(await tools.echo("x")); for (let i = 0; i < 17; i++) image("data:;base64,AA==")`,
		}
		id := start.GetCall().GetId()
		collect := func(collector string) string {
			got, err := n.CollectCell(t.Context(), &executorv1.CollectCellRequest{Scope: a.scope(), CellId: id, CollectorId: collector, Yield: durationpb.New(time.Minute)})
			check(t, err)
			return fmt.Sprintf("%v %.35q %d%s", got.GetState(), got.GetHead(), len(got.GetImages()), got.GetError())
		}
		for range 2 { // Each request is repeated, as after a takeover.
			_, err := n.StartCell(t.Context(), start)
			check(t, err)
		}
		if got := collect("first"); got != `SCRIPT_STATE_RUNNING "before\n" 0` {
			t.Fatalf("at the yield: %s", got)
		}
		made, err := n.AwaitCellCalls(t.Context(), &executorv1.AwaitCellCallsRequest{Scope: a.scope(), CellId: id})
		if check(t, err); len(made.GetCalls()) != 1 || made.GetCalls()[0].GetInput() != "x" {
			t.Fatalf("the calls are %v", made)
		}
		for _, value := range []string{`"answer"`, `"another"`} {
			_, err = n.AnswerCellCall(t.Context(), &executorv1.AnswerCellCallRequest{Scope: a.scope(), CellId: id, Number: 1, Value: []byte(value)})
			check(t, err)
		}
		for range 2 {
			if got := collect("second"); got != `SCRIPT_STATE_COMPLETED "answer\n[An image was left out: one " 16` {
				t.Errorf("at the end: %s", got)
			}
		}
	})
}
