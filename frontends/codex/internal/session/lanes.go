package session

import "sync"

// lanes runs the work for each thread in order, and that for different threads at once.
type lanes struct {
	workers *sync.WaitGroup

	mu sync.Mutex
	// waiting has an entry, perhaps an empty one, for each thread that has a goroutine.
	waiting map[string][]func()
}

// run never blocks. Work that is for no thread waits for nothing.
func (l *lanes) run(threadID string, work func()) {
	if threadID == "" {
		l.workers.Go(work)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if queue, busy := l.waiting[threadID]; busy {
		l.waiting[threadID] = append(queue, work)
		return
	}
	if l.waiting == nil {
		l.waiting = map[string][]func(){}
	}
	l.waiting[threadID] = nil
	l.workers.Go(func() {
		for ; work != nil; work = l.next(threadID) {
			work()
		}
	})
}

func (l *lanes) next(threadID string) (work func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.waiting[threadID]
	if len(queue) == 0 {
		delete(l.waiting, threadID)
		return nil
	}
	work, queue[0] = queue[0], nil
	l.waiting[threadID] = queue[1:]
	return work
}
