package limits_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"github.com/spindle/spindle/internal/scripted"
)

func longHistory(c *trial) {
	turn := c.turn(saying("Talk."), slices.Repeat(scripted.Reply{scripted.Text(strings.Repeat("x", mib))}, 33))
	options := &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + c.Key}}}
	socket, _, err := websocket.Dial(c.ctx, "ws://"+c.Address, options) //nolint:bodyclose // Dial closes it.
	c.must(err)
	defer func() { _ = socket.CloseNow() }()
	ask := func(method, params string) string {
		c.must(socket.Write(c.ctx, websocket.MessageText, fmt.Appendf(nil, `{"id":1,"method":%q,"params":%s}`, method, params)))
		for {
			_, frame, err := socket.Read(c.ctx)
			if c.must(err); strings.Contains(string(frame), `"id":1,`) {
				return string(frame)
			}
		}
	}
	ask("initialize", "{}")
	c.has(ask("thread/read", fmt.Sprintf(`{"threadId":%q,"includeTurns":true}`, turn.GetThreadId())), "over 32 MiB", "thread/items/list")
}
