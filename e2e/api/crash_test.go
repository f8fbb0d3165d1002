package api_test

import (
	"net"
	"sync"
)

// A severable is a listener whose service can be cut off from all who call it.
type severable struct {
	net.Listener
	mu      sync.Mutex
	conns   []net.Conn
	severed bool
}

func (l *severable) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		if l.conns = append(l.conns, conn); l.severed {
			conn.Close()
		}
	}
	return conn, err
}

// crash stops a service in such a way that it answers no one again, and so hands nothing over.
func (s *service) crash() {
	s.listener.mu.Lock()
	s.listener.severed = true
	for _, conn := range s.listener.conns {
		conn.Close()
	}
	s.listener.mu.Unlock()
	s.stop()
}
