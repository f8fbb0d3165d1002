package process

import "sync"

// MaxPreviewBytes is the most output that one call shows before its result.
const MaxPreviewBytes = 256 << 10

// A Preview is the start of a call's output, for any number of readers.
// The zero value is ready for use.
type Preview struct {
	mu   sync.Mutex
	data []byte
	grew chan struct{}
}

// write does nothing on a nil Preview.
func (p *Preview) write(data []byte) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	data = data[:min(len(data), MaxPreviewBytes-len(p.data))]
	p.data = append(p.data, data...)
	if len(data) > 0 && p.grew != nil {
		close(p.grew)
		p.grew = nil
	}
}

// Since returns the output past an offset, and a channel that is closed when there is more.
func (p *Preview) Since(offset int) ([]byte, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.grew == nil {
		p.grew = make(chan struct{})
	}
	return p.data[min(offset, len(p.data)):], p.grew
}

// Discard frees the output, once the result has made it needless.
func (p *Preview) Discard() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.data = nil
}
