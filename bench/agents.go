package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/spindle/spindle/internal/scripted"
)

// spawnedAgents times a turn that spawns a sub-agent, waits for its answer, and gives its own.
// The sub-agent answers with the prompt of the parent's last reply, which the parent therefore gets only if that answer has reached it.
func (t *trial) spawnedAgents(ctx context.Context) (float64, error) {
	return t.medianTurn(ctx, 15, func(th *thread) *turn {
		th.config = object{"features.multi_agent_v2": true}
		last := t.newTurn()
		child := t.model.prepare(t.format, scripted.Reply{scripted.Text(last.script.prompt)})
		// The escape keeps the model from finding the child's prompt in the parent's requests.
		task := fmt.Sprintf(`{"task_name": "a%s", "fork_turns": "none", "message": "\u%04x%s"}`, strings.ToLower(rand.Text()), child.prompt[0], child.prompt[1:])
		last.script = t.model.prepare(t.format, scripted.Reply{
			scripted.CallIn("collaboration", "spawn_agent", task), scripted.CallIn("collaboration", "wait_agent", object{}),
		})
		return last
	})
}
