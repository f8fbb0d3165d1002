package codex_test

import (
	"testing"

	"github.com/spindle/spindle/internal/scripted"
)

func TestReviewsSearchesAndPicturesReachTheClient(t *testing.T) {
	w := newWorld(t)
	w.script("go", scripted.Reply{
		scripted.Call("exec_command", object{"cmd": "echo out", "sandbox_permissions": "require_escalated", "justification": "Why not."}),
		scripted.Patch("*** Begin Patch\n*** Add File: new\n+line\n*** End Patch"),
		scripted.Call("request_permissions", object{"permissions": object{"network": object{"enabled": true}}}),
		scripted.CallIn("web", "run", object{"search_query": []object{{"q": "cats"}}}),
		scripted.CallIn("image_gen", "imagegen", object{"prompt": "a cat"}),
	})
	p := w.connect()
	started := p.call("thread/start", object{"cwd": w.Cwd, "sandbox": "read-only", "approvalsReviewer": "guardian_subagent"})
	equal(t, "the reviewer", started.Get("approvalsReviewer").Str, "auto_review")
	turn := p.startTurn(started.Get("thread.id").Str, "go")
	p.answer(turn)
	for _, action := range []string{"command", "applyPatch", "requestPermissions"} {
		p.await("item/autoApprovalReview/started", "action.type", action)
		equal(t, action, p.await("item/autoApprovalReview/completed", "action.type", action).Get("params.review.[status,riskLevel,rationale]").Raw, `["approved","low","Fine."]`)
	}
	equal(t, "the command's output", p.item(turn, "commandExecution").Get("aggregatedOutput").Str, "out\n")
	equal(t, "the search", p.item(turn, "webSearch").Get("query").Str, "cats")
	equal(t, "a picture that this provider cannot draw", p.item(turn, "imageGeneration").Get("status").Str, "failed")
}
