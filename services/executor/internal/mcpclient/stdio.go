package mcpclient

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/spindle/spindle/internal/hook"
	"github.com/spindle/spindle/internal/text"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor/internal/process"
	"github.com/spindle/spindle/services/executor/internal/sandbox"
	"github.com/spindle/spindle/services/executor/internal/wire"
)

// handshakeVersion is the last that starts with `initialize`. Many programs exit at any other first message.
const handshakeVersion = "2025-11-25"

// writeTimeout ends a server that does not read.
var writeTimeout = 30 * time.Second

// A program is a server in the sandbox.
type program struct {
	child *sandbox.Child
	meter *meter
	// exited is closed once the code and the complaint are set, and all the program's descendants are gone.
	exited    chan struct{}
	code      int32
	complaint string
	kill      func()
}

func startProgram(c *connection, place Place) (link, error) {
	definition := c.target.GetDefinition()
	child, err := place.Spawn(wire.Command{Script: launcher(definition), Dir: definition.GetCwd(), Duplex: true})
	if err != nil {
		return nil, err
	}
	c.program.Store(child)
	p := &program{child: child, meter: &c.meter, exited: make(chan struct{}), kill: sync.OnceFunc(child.Kill)}
	go func() {
		defer close(p.exited)
		code, err := child.Wait()
		if p.code, p.complaint = code, text.FromBytes(child.Errors); err != nil {
			p.code, p.complaint = process.KilledCode, err.Error()
		}
		p.kill() // What it has left behind would keep the socket open.
	}()
	return p, nil
}

// launcher returns a script for any POSIX shell. The names of variables have passed the API's checks.
func launcher(definition *spindlev1.McpServer) string {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(definition.GetEnv())) {
		fmt.Fprintf(&script, "export %s\n", quote(name+"="+definition.GetEnv()[name]))
	}
	for _, name := range definition.GetEnvVars() {
		fmt.Fprintf(&script, "[ -n \"${%[1]s+set}\" ] || echo '%[1]s is not set in the sandbox: store it as a secret.' >&2\n", name)
	}
	if definition.GetEnv()[hook.DataVariable] != "" {
		script.WriteString(hook.MakeDataFolder)
	}
	script.WriteString("exec " + quote(definition.GetCommand()))
	for _, argument := range definition.GetArgs() {
		script.WriteString(" " + quote(argument))
	}
	return script.String()
}

func (p *program) transport() (mcp.Transport, *mcp.ClientSessionOptions) {
	return &mcp.IOTransport{Reader: p.meter.reader(withoutChatter(p.child.Output, p.meter.exceeded), true), Writer: p, MaxLineLength: maxMessageBytes},
		&mcp.ClientSessionOptions{ProtocolVersion: handshakeVersion}
}

func (p *program) Write(data []byte) (int, error) {
	_ = p.child.Output.SetWriteDeadline(time.Now().Add(writeTimeout)) // The write says if it is closed.
	return p.child.Output.Write(data)
}

// Close has nothing to do: the reader is the same socket.
func (*program) Close() error { return nil }

func (*program) tracksDelivery() bool { return false }

// mask has nothing to do: the sandbox has only placeholders.
func (*program) mask([]byte) {}

func (p *program) sever() {
	p.child.Close()
	p.kill()
}

func (p *program) close(why error) error {
	<-p.exited
	if p.code != process.KilledCode && isHangUp(why) {
		why = fmt.Errorf("it exited with code %d", p.code)
	} else if isHangUp(why) {
		why = errors.New("it was killed, or closed its output")
	}
	if complaint := strings.TrimSpace(p.complaint); complaint != "" {
		return fmt.Errorf("%w. Its last words: %s", why, complaint)
	}
	return why
}

func isHangUp(err error) bool {
	return slices.ContainsFunc([]error{errHungUp, io.EOF, mcp.ErrConnectionClosed, syscall.EPIPE, syscall.ECONNRESET}, func(sign error) bool { return errors.Is(err, sign) })
}
