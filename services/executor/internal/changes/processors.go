package changes

import (
	"runtime"
	"sync"
)

const (
	// manyFiles is where a scan gains more from further processors than it costs to start them.
	manyFiles         = 2000
	maxScanProcessors = 8
)

// processors lets large scans raise GOMAXPROCS. A sandbox's init otherwise has one processor, which is best for commands.
var processors struct {
	sync.Mutex
	borrowers, usual int
}

func scanProcessors() int { return min(runtime.NumCPU(), maxScanProcessors) }

func borrowProcessors() {
	processors.Lock()
	defer processors.Unlock()
	if processors.borrowers++; processors.borrowers == 1 {
		processors.usual = runtime.GOMAXPROCS(0)
		runtime.GOMAXPROCS(max(processors.usual, scanProcessors()))
	}
}

func returnProcessors() {
	processors.Lock()
	defer processors.Unlock()
	if processors.borrowers--; processors.borrowers == 0 {
		runtime.GOMAXPROCS(processors.usual)
	}
}
