package codex_test

import "testing"

func TestSkillsAreListedAndTaken(t *testing.T) {
	w := newWorld(t)
	path := w.Write("work/.agents/skills/tidy/SKILL.md", "---\ndescription: Tidies.\n---\nSweep first.")
	w.Write("work/.agents/skills/broken/SKILL.md", "")
	p, folders := w.connect(), object{"cwds": []string{w.Cwd}}
	equal(t, "skills before a thread", p.call("skills/list", folders).Get("data.0.skills.#").Int(), 0)
	thread := p.startThread(object{"cwd": w.Cwd})
	p.await("skills/changed")
	listed := p.call("skills/list", folders).Get("data.0")
	equal(t, "the skills", listed.Get("skills.#.path").Raw, `["`+path+`"]`)
	contains(t, "the errors", listed.Get("errors").Raw, "broken/SKILL.md")

	input := append(words("clean"), object{"type": "skill", "name": "tidy", "path": path})
	turn := p.call("turn/start", object{"threadId": thread, "input": input}).Get("turn.id").Str
	contains(t, "the answer", p.answer(turn), "Heard: <skill>")
	contains(t, "the request", string(w.requests.Requests()[0].Body), "Sweep first.")
	equal(t, "the skill in the message", p.item(turn, "userMessage").Get("content.1.path").Str, path)
}
