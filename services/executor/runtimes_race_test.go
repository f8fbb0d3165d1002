//go:build race

package executor_test

import "github.com/spindle/spindle/services/executor"

// An init with the race detector is too slow under gVisor. `make test` runs this package without it as well.
var runtimes = []executor.Runtime{executor.Bubblewrap}
