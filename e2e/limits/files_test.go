package limits_test

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"

	"github.com/spindle/spindle/internal/script"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
)

func largeTOML(c *trial) {
	put := func(want, content string) {
		c.Helper()
		c.complains(want, "config", "put", c.user.Write("large.toml", content), "--server", c.Address)
	}
	put("4 MiB", strings.Repeat("#", 4*mib+1))
	put("large.toml", "model = "+nested("[", "", "]", 2*mib-kib))
	put("large.toml", "model = "+nested("{a=", "1", "}", mib-kib))
	put("large.toml", "model"+strings.Repeat(".a", 2*mib-kib)+" = 1")
}

func largeRules(c *trial) {
	check := func(want, content string) {
		c.Helper()
		c.complains(want, "rules", "check", "true", c.user.Write("large.rules", content))
	}
	check("1024 KiB", strings.Repeat("#", mib+1))
	check("4096 rules", `[prefix_rule([str(i)]) for i in range(4097)]`)
	check("256 words", `prefix_rule([["a"] * 257])`)
	check("4 MiB", `[prefix_rule(["x" * 60000] * 200) for i in range(9)]`)
	check("too many steps", `[None for i in range(1000000)]`)
	check("large.rules:1", "prefix_rule("+nested("[", "", "]", mib/2-kib)+")")
}

func largeProject(c *trial) {
	many, twenty := map[string]string{}, "n = ["+strings.Repeat("'a',", 20)+"]\n"
	for i := range 65 {
		many[fmt.Sprintf(".codex/rules/%d.rules", i)] = "#"
	}
	for i, project := range []struct {
		want  string
		files map[string]string
	}{
		{"64 KiB together", map[string]string{".codex/config.toml": strings.Repeat("#", 32*kib), ".codex/rules/a.rules": strings.Repeat("#", 32*kib+1)}},
		{"more than 64 such files", many},
		{"too many steps", map[string]string{".codex/rules/a.rules": twenty + "x = [[] for a in n for b in n for c in n for d in n]"}},
		{"512 KiB together", map[string]string{".codex/rules/a.rules": twenty + "x = [prefix_rule(['" + strings.Repeat("x", 2*kib) + "']) for a in n for b in n]"}},
		{"a.rules:1", map[string]string{".codex/rules/a.rules": "x = " + strings.Repeat("[", 63*kib)}},
		{"config.toml", map[string]string{".codex/config.toml": "model = " + nested("[", "", "]", 31*kib)}},
		{"config.toml", map[string]string{".codex/config.toml": "model" + strings.Repeat(".a", 31*kib) + " = 1"}},
	} {
		failure := c.turn(c.inProject(fmt.Sprint("project", i), project.files)).GetError()
		c.has(failure.GetCode().String()+failure.GetMessage(), "CONFIGURATION", project.want)
	}
}

// Nobody attends these threads, so a script that would be put to a person is refused.
func unreadableScripts(c *trial) {
	const harmless = "echo ran-$((6*7))"
	quoted := func(levels int) string {
		command := harmless
		for range levels {
			command = "bash -c " + script.Quote([]string{command})
		}
		return command
	}
	ran := func(command string) bool {
		request := working()
		request.Settings = &spindlev1.Settings{ModelContextWindow: 1_000_000, Rules: []*spindlev1.CommandRule{{
			Pattern:  []*spindlev1.PatternWord{{AnyOf: []string{"git"}}, {AnyOf: []string{"push"}}},
			Decision: spindlev1.RuleDecision_RULE_DECISION_FORBIDDEN,
		}}}
		return strings.Contains(c.told(request, shell(command)), "ran-42")
	}
	for _, command := range []string{
		quoted(8),
		harmless + "\necho $((" + nested("(", strings.Repeat(" ", 2*kib)+"1", ")", 100) + "))",
	} {
		if !ran(command) {
			c.Errorf("%.60q is within the limits, and did not run", command)
		}
	}
	for _, command := range []string{
		quoted(9),
		harmless + "\nexit\n" + strings.Repeat("a|", 100*kib) + "a",
		harmless + " #" + strings.Repeat("x", 256*kib),
		harmless + "\n" + nested("( ", "true", " )", 60*kib),
		harmless + "\necho $((" + strings.Repeat("(", 255*kib),
		harmless + "\n" + strings.Repeat("$(", 127*kib),
	} {
		if ran(command) {
			c.Errorf("%.60q ran", command)
		}
	}
}

func branchingPattern(c *trial) {
	request := working()
	request.Settings = &spindlev1.Settings{Permissions: &spindlev1.Permissions{DeniedPaths: []string{"**/a/**/b/**/{c,d}/{e,f}"}}}
	c.invalid(request, "more than 4")
}

func manifest(name, description string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: %s\n---\nThe body of %[1]s.\n", name, description)
}

func (c *trial) putSkill(content string) (*spindlev1.Skill, error) {
	return c.Client.Skills.PutSkill(c.ctx, &spindlev1.PutSkillRequest{Files: []*spindlev1.SkillFile{{Path: "SKILL.md", Data: []byte(content)}}})
}

func (c *trial) deleteSkill(name string) {
	_, err := c.Client.Skills.DeleteSkill(c.ctx, &spindlev1.DeleteSkillRequest{Name: name})
	c.must(err)
}

func largeManifests(c *trial) {
	for want, content := range map[string]string{
		"256 KiB": manifest("a", "A") + strings.Repeat("x", 256*kib),
		"32 KiB":  manifest("a", strings.Repeat("x", 32*kib)),
		"64":      manifest(strings.Repeat("a", 65), "A"),
	} {
		_, err := c.putSkill(content)
		c.refused(err, codes.InvalidArgument, want)
	}
	cut, err := c.putSkill(manifest("a", strings.Repeat("x", 2000)))
	c.must(err)
	if c.deleteSkill("a"); len([]rune(cut.GetDescription())) != 1024 {
		c.Errorf("the description is %q", cut.GetDescription())
	}
}

func manySkills(c *trial) {
	for i := range 500 {
		_, err := c.putSkill(manifest(fmt.Sprint("s", i), "A"))
		c.must(err)
	}
	_, err := c.putSkill(manifest("more", "A"))
	c.refused(err, codes.ResourceExhausted, "500 skills")
	for i := range 500 {
		c.deleteSkill(fmt.Sprint("s", i))
	}
}

func heavySkills(c *trial) {
	put := func(i int) error {
		_, err := c.Client.Skills.PutSkill(c.ctx, &spindlev1.PutSkillRequest{Files: []*spindlev1.SkillFile{
			{Path: "SKILL.md", Data: []byte(manifest(fmt.Sprint("s", i), "A"))}, {Path: "data", Data: make([]byte, 16*mib-kib)},
		}})
		return err
	}
	for i := range 16 {
		c.must(put(i))
	}
	c.refused(put(16), codes.ResourceExhausted, "256 MiB together")
	for i := range 16 {
		c.deleteSkill(fmt.Sprint("s", i))
	}
}

func longInstructions(c *trial) {
	c.told(c.inProject("instructions", map[string]string{"AGENTS.md": "FIRST-WORD " + strings.Repeat("x", 32*kib) + " LAST-WORD"}))
	prompt := string(c.heard.Load().Body)
	if c.has(prompt, "FIRST-WORD"); strings.Contains(prompt, "LAST-WORD") {
		c.Error("the instructions were not cut")
	}
}

func wideSearch(c *trial) {
	found := func(request *spindlev1.CreateThreadRequest) string {
		listed, err := c.Client.Skills.ListThreadSkills(c.ctx, &spindlev1.ListThreadSkillsRequest{ThreadId: c.turn(request).GetThreadId()})
		c.must(err)
		return listed.String()
	}
	deep := found(c.inProject("deep", map[string]string{
		".agents/skills/1/2/3/4/5/6/SKILL.md":   manifest("sixth", "A"),
		".agents/skills/a/2/3/4/5/6/7/SKILL.md": manifest("seventh", "A"),
	}))
	if c.has(deep, "sixth"); strings.Contains(deep, "seventh") {
		c.Errorf("the search found %s", deep)
	}
	for i := range 2001 {
		c.user.Mkdir(fmt.Sprint("work/wide/.agents/skills/", i))
	}
	c.has(found(c.inProject("wide", nil)), "stops after 2000 folders")
}

func manyMentions(c *trial) {
	files, mentions := map[string]string{}, ""
	for letter := 'a'; letter < 'a'+17; letter++ {
		name := "skill-" + string(letter)
		files[".agents/skills/"+name+"/SKILL.md"] = manifest(name, "A")
		mentions += " $" + name
	}
	request := c.inProject("mentions", files)
	request.Input.Text = mentions
	c.told(request)
	prompt := string(c.heard.Load().Body)
	if c.has(prompt, "may mention 16 skills"); strings.Count(prompt, "The body of") != 16 {
		c.Errorf("the model got %d skills", strings.Count(prompt, "The body of"))
	}
}
