package limits_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/spindle/spindle/internal/scripted"
)

// A gateway is a Codex client's connection.
type gateway struct {
	*trial
	socket *websocket.Conn
}

func (c *trial) connect() gateway {
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + c.Key}}}
	socket, _, err := websocket.Dial(c.ctx, "ws://"+c.Address, options) //nolint:bodyclose // Dial closes it.
	c.must(err)
	c.Cleanup(func() { _ = socket.CloseNow() })
	g := gateway{c, socket}
	g.ask("initialize", "{}")
	return g
}

func (g gateway) send(method, params string) {
	g.must(g.socket.Write(g.ctx, websocket.MessageText, fmt.Appendf(nil, `{"id":1,"method":%q,"params":%s}`, method, params)))
}

// ask returns the next answer.
func (g gateway) ask(method, params string) string {
	for g.send(method, params); ; {
		_, frame, err := g.socket.Read(g.ctx)
		if g.must(err); strings.Contains(string(frame), `"id":1,`) {
			return string(frame)
		}
	}
}

func longHistory(c *trial) {
	turn := c.turn(saying("Talk."), slices.Repeat(scripted.Reply{scripted.Text(strings.Repeat("x", mib))}, 33))
	c.has(c.connect().ask("thread/read", fmt.Sprintf(`{"threadId":%q,"includeTurns":true}`, turn.GetThreadId())), "over 32 MiB", "thread/items/list")
}

func largeMessage(c *trial) {
	g := c.connect()
	c.has(g.ask("turn/start", `"`+strings.Repeat("x", 64*mib)+`"`), "-32600", "64 MiB")
	c.has(g.ask("thread/list", `{"limit":1}`), `"result"`)
}

func heavyRequests(c *trial) {
	g, padding := c.connect(), strings.Repeat("x", 43*mib)
	c.has(g.ask("thread/start", fmt.Sprintf(`{"cwd":%q}`, c.user.Cwd)), `"result"`)
	params := fmt.Sprintf(`{"command":["sleep","600"],"cwd":%q,"timeoutMs":600000,"padding":"%s"}`, c.user.Cwd, padding)
	g.send("command/exec", params)
	g.send("command/exec", params)
	c.has(g.ask("command/exec", params), "-32001", "128 MiB")
}
