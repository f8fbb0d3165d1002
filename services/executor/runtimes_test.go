//go:build !race

package executor_test

import "github.com/spindle/spindle/services/executor"

var runtimes = []executor.Runtime{executor.Bubblewrap, executor.GVisor}
