package shell

import (
	"testing"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
)

func TestUsersSeeWhichLimitEndedACommand(t *testing.T) {
	for code, want := range map[int32]string{0: "half", 137: "half\n[No memory.]\n"} {
		process := &executorv1.ProcessResult{ExitCode: &code, Head: []byte("half"), LimitNotices: []string{"No memory."}}
		if got := report("call", process).GetCommand().GetOutput(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
