package codex_test

import (
	"testing"

	"github.com/spindle/spindle/e2e/mcpserver"
	"github.com/spindle/spindle/internal/scripted"
)

func TestMcpServersAndDynamicTools(t *testing.T) {
	const elicitation = "mcpServer/elicitation/request"
	w := newWorld(t)
	for _, tool := range []string{"count", "ask", "fail"} {
		w.script(tool, scripted.Reply{scripted.CallIn("mcp__my_tools", tool, "{}")})
	}
	w.script("look", scripted.Reply{scripted.Call("tool_search", object{"query": "customers"})}, scripted.Reply{scripted.CallIn("crm", "find", object{"id": 7})})
	p := w.connect()
	thread := p.startThread(object{
		"cwd": w.Cwd, "sandbox": "workspace-write",
		"config": object{
			"mcp_servers.my-tools.command": mcpserver.Command, "mcp_servers.my-tools": object{"args": mcpserver.Args(), "startup_timeout_sec": 60},
			"mcp_servers": object{"lost": object{"command": "no-such-program", "startup_timeout_sec": 60}},
		},
		"dynamicTools": []object{{"type": "namespace", "name": "crm", "description": "The customers.", "tools": []object{
			{"type": "function", "name": "find", "description": "Finds a customer.", "inputSchema": object{"type": "object"}, "deferLoading": true},
		}}},
	})

	turn := p.startTurn(thread, "count")
	p.await("mcpServer/startupStatus/updated", "name", "my-tools", "status", "ready")
	contains(t, "the failure", p.await("mcpServer/startupStatus/updated", "name", "lost", "status", "failed").Raw, "no-such-program")
	p.reply(p.await(elicitation, "_meta.codex_approval_kind", "mcp_tool_call"), object{"action": "accept", "content": object{}, "_meta": object{"persist": "session"}})
	equal(t, "the item", p.item(turn, "mcpToolCall").Get("[server,tool,status,result.content.0.text]").Raw, `["my-tools","count","completed","counted"]`)
	p.answer(turn)
	equal(t, "the answer, with no question", p.ask(thread, "count"), "Result: counted")
	turn = p.startTurn(thread, "fail")
	equal(t, "an error", p.item(turn, "mcpToolCall").Get("[status,error.message]").Raw, `["failed","no such ticket"]`)
	p.answer(turn)

	turn = p.startTurn(thread, "ask")
	p.reply(p.await(elicitation, "message", "Who are you?"), object{"action": "accept", "content": object{"name": "Ada"}})
	contains(t, "the answer", p.answer(turn), "Ada")

	listed := p.call("mcpServerStatus/list", object{})
	equal(t, "the servers", listed.Get("[data.#.name,data.#.runtimeStatus,data.1.tools.count.description]").Raw, `[["lost","my-tools"],["failed","connected"],"Adds one to the count."]`)
	contains(t, "the call", p.call("mcpServer/tool/call", object{"threadId": thread, "server": "my-tools", "tool": "echo", "arguments": object{"a": "b"}}).Get("content.0.text").Str, `{"a":"b"}`)
	p.refused("mcpServer/resource/read", object{"server": "my-tools", "uri": "a://b"}, "cannot resources/read")
	p.call("config/mcpServer/reload", nil)

	// A call outlives the client that was asked first.
	turn = p.startTurn(thread, "look")
	p.await("item/tool/call")
	p.leave()
	p = w.connect()
	contains(t, "the history", p.call("thread/resume", object{"threadId": thread}).Raw, `"type":"dynamicToolCall"`)
	call := p.await("item/tool/call")
	equal(t, "the call", call.Get("params.[namespace,tool,arguments.id]").Raw, `["crm","find",7]`)
	p.reply(call, object{"success": true, "contentItems": []object{{"type": "inputText", "text": "Ada"}}})
	equal(t, "the item", p.item(turn, "dynamicToolCall").Get("[id,namespace,success]").Raw, `[`+call.Get("params.callId").Raw+`,"crm",true]`)
	equal(t, "the answer", p.answer(turn), "Result: Ada")

	turn = p.startTurn(thread, "look")
	p.reply(p.await("item/tool/call", "turnId", turn), object{"success": true, "contentItems": []object{{"type": "inputImage", "imageUrl": "data:image/png;base64,AAAA"}}})
	contains(t, "the answer", p.answer(turn), "its result was refused")
}
