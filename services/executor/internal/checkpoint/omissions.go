package checkpoint

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// omissions counts what a scan leaves out.
type omissions struct {
	mu    sync.Mutex
	count int
	// example is the path of one of them.
	example string
}

func (o *omissions) add(at place) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.count++; o.count > 1 {
		return
	}
	var names []string
	for ; at.above != nil; at = *at.above {
		names = append(names, at.name)
	}
	slices.Reverse(names)
	o.example = strings.Join(names, "/")
}

func (o *omissions) warning() string {
	if o.count == 0 {
		return ""
	}
	others := ""
	if o.count > 1 {
		others = fmt.Sprintf(" and %d more", o.count-1)
	}
	return fmt.Sprintf("The checkpoint leaves out %.200q%s: FIFOs, devices and folders more than %d deep are not kept.", o.example, others, maxDepth)
}
