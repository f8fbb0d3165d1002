package captest

import (
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"time"
)

const deedVariable = "CAPTEST_DEED"

func TestPassingACapFailsTheTest(t *testing.T) {
	deeds := map[string]func(){
		"PASS": func() { hold(t, 256<<20, time.Hour) },
		"cap of 256 MiB": func() {
			hold(t, 256<<20, time.Hour)
			runtime.KeepAlive(make([]byte, 300<<20))
			debug.FreeOSMemory() // A peak counts, however short.
		},
		"cap of 1ms": func() {
			hold(t, 256<<20, time.Millisecond)
			time.Sleep(time.Hour)
		},
	}
	if deed := deeds[os.Getenv(deedVariable)]; deed != nil {
		deed()
		return
	}
	for want := range deeds {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		child.Env = append(os.Environ(), deedVariable+"="+want, "GORACE=atexit_sleep_ms=0")
		if output, err := child.CombinedOutput(); (err == nil) != (want == "PASS") || !strings.Contains(string(output), want) {
			t.Errorf("want %q, got %v:\n%s", want, err, output)
		}
	}
}
