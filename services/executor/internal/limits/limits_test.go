package limits

import (
	"testing"

	"buf.build/go/protovalidate"
	"pgregory.net/rapid"

	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

// near draws limits at and beside the ends of their ranges, or none.
func near(t *rapid.T, label string) *spindlev1.Resources {
	draw := func(r Resource) int64 {
		return rapid.SampledFrom([]int64{0, 0, least.of(r) - 1, least.of(r), least.of(r), most.of(r), most.of(r), most.of(r) + 1}).Draw(t, label+" "+string(r))
	}
	return &spindlev1.Resources{MemoryBytes: draw(Memory), CpuMillis: int32(draw(CPU)), Processes: int32(draw(Processes)), DiskBytes: draw(Disk)}
}

func TestFlagsAndTheAPITakeTheSameLimits(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		asked := near(t, "asked")
		if api, flags := protovalidate.Validate(asked), From(asked).Or(least).Validate(); (api == nil) != (flags == nil) {
			t.Fatalf("the API says %v, and the flags %v", api, flags)
		}
	})
}

func TestNoSandboxGetsMoreThanItsCeiling(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		asked, allowed := From(near(t, "asked")), near(t, "allowed")
		ceiling := least.Allowing(&spindlev1.Allowance{Sandbox: allowed})
		got := asked.Within(ceiling)
		for _, r := range resources {
			if want := From(allowed).of(r); got.of(r) > ceiling.of(r) || got.of(r) == 0 || want != 0 && ceiling.of(r) != want {
				t.Fatalf("asking for %v within %v gave %v", asked, ceiling, got)
			}
		}
		if granted := got == asked.Or(ceiling); granted != (asked.Check(ceiling) == nil) {
			t.Fatalf("asking for %v within %v gave %v, and the check %v", asked, ceiling, got, asked.Check(ceiling))
		}
	})
}
