package executor_test

import (
	"slices"
	"testing"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"

	executorv1 "github.com/spindle/spindle/proto/spindle/executor/v1"
	spindlev1 "github.com/spindle/spindle/proto/spindle/v1"
	"github.com/spindle/spindle/services/executor"
)

func TestEveryEditOfAProjectIsSeen(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	known := a.project("").GetDigest()
	for _, change := range []string{
		"echo one >AGENTS.md", "echo two >AGENTS.md", "touch -r AGENTS.md /tmp/then; echo six >AGENTS.md; touch -r /tmp/then AGENTS.md",
		"ln -s /tmp/later AGENTS.override.md", "echo here >/tmp/later", "mv AGENTS.md agents.md",
		"mkdir -p .agents/skills/group/a; echo 1 >.agents/skills/group/a/skill.md", "cd .agents/skills/group/a; echo 2 >SKILL.md",
		"cd .agents/skills/group/a; mkdir agents; sleep 0.03; touch ../../../../AGENTS.md", "cd .agents/skills/group/a; echo 3 >agents/openai.yaml",
		"cd .agents/skills/group/a; echo 4 >agents/openai.yaml", "mkdir .agents/skills/empty; echo 5 >.agents/skills/group/a/SKILL.md",
		"echo 6 >.agents/skills/empty/SKILL.md", "ln -s /tmp/skill .agents/skills/linked", "mkdir /tmp/skill; echo 7 >/tmp/skill/SKILL.md",
		"mkdir .codex; ln -s ../.agents/skills .codex/skills", "rm -r .agents",
	} {
		a.run(change + "; sleep 0.03") // Only a project that has settled is remembered.
		read := a.project(known)
		if read.GetDigest() == known {
			t.Errorf("%q went unseen", change)
		}
		known = read.GetDigest()
		if again := a.project(known); again.GetDigest() != known || len(again.GetInstructions())+len(again.GetSkills()) > 0 {
			t.Errorf("after %q, an unchanged project gave %v", change, again)
		}
	}
}

func TestASkillIsFoundOnceAndSentWithoutItsBody(t *testing.T) {
	t.Parallel()
	a := start(t, executor.Config{}).agent(nil)
	a.run(`mkdir -p .agents/skills/a/inner .codex; cd .agents/skills; printf -- '---\r\nname: a\r\n---\r\nbody' | tee a/SKILL.md >a/inner/SKILL.md
		ln -s . loop; ln -s ../.agents/skills ../../.codex/skills`)
	skills := a.project("").GetSkills()
	if len(skills) != 1 || string(skills[0].GetManifest().GetData()) != "---\r\nname: a\r\n---\r\n" || skills[0].GetManifest().GetPath() != "/workspace/.codex/skills/a/SKILL.md" {
		t.Errorf("got %v", skills)
	}
}

func (a agent) holdSkills(id string, folders ...string) []string {
	a.t.Helper()
	held, err := a.HoldSkills(a.t.Context(), &executorv1.HoldSkillsRequest{Owner: a.owner(), SetId: id, Folders: folders})
	check(a.t, err)
	return held.GetMissing()
}

func TestSkillsAreKeptForATenantWhileTheyAreHeld(t *testing.T) {
	t.Parallel()
	n := start(t, executor.Config{})
	a, b := n.agent(nil).mode(fullAccess), n.agent(nil)
	put := func(tenant, folder, path string) error {
		file := &spindlev1.SkillFile{Path: path, Data: []byte("#!/bin/sh\necho " + folder), Executable: true}
		_, err := n.PutSkill(t.Context(), &executorv1.PutSkillRequest{TenantId: tenant, Folder: folder, Files: []*spindlev1.SkillFile{file}})
		return err
	}
	a.prints("ls /skills", "")
	if missing := a.holdSkills("first", "one"); !slices.Equal(missing, []string{"one"}) {
		t.Errorf("missing = %q", missing)
	}
	check(t, put(tenant, "one", "scripts/run"))
	check(t, put(tenant, "one", "scripts/run"))
	check(t, put("other", "theirs", "run"))
	wantCode(t, put(tenant, "bad", "../run"), codes.InvalidArgument, "../run")
	wantCode(t, put(tenant, "../bad", "run"), codes.InvalidArgument, "folder")
	a.prints("ls /skills; /skills/one/scripts/run", "one\none")
	a.fails("touch /skills/one/more", "Read-only")
	a.holdSkills("first", "one")

	check(t, put(tenant, "two", "run"))
	b.holdSkills("second", "two")
	b.prints("ls /skills", "one\ntwo")
	a.holdSkills("second", "two")
	b.prints("ls /skills", "two")
	attached, err := n.Attach(t.Context(), &executorv1.AttachRequest{Owner: &executorv1.Owner{TenantId: tenant, ThreadId: uuid.NewString()}})
	if err != nil || attached.GetSkillSetId() != "second" {
		t.Errorf("a new thread got %v, %v", attached, err)
	}
}
