# shellcheck shell=bash disable=SC2034,SC2154
# What a page of the manual assumes that its reader has. The test sets $page, and the page's blocks follow.

curl() { command curl --fail-with-body "$@"; }
api() { curl -sS -H "Authorization: Bearer $SPINDLE_TOKEN" "http://127.0.0.1:7480/v1/$1" "${@:2}"; }

# start JSON makes a thread, and sets $thread and $turn.
start() {
  created=$(api threads -d "$1")
  thread=$(jq -r .thread.id <<<"$created") turn=$(jq -r .routing.turn_id <<<"$created")
}

finished() {
  start "$1"
  api "threads/$thread/turns/$turn?wait=600s" | jq -e '.status == "TURN_STATUS_COMPLETED"'
}

asking() {
  start "$1"
  grep -q question_asked < <(api "threads/$thread/events" -N)
  question=$(api "threads/$thread" | jq -r '.questions[0].id')
}

server=127.0.0.1:7480
spindle context add prod "$server" --no-key

case $page in
  approvals.md) asking '{"settings": {"approvals": {"policy": "APPROVAL_POLICY_UNTRUSTED"}}, "input": {"text": "push a branch"}}' ;;
  client-tools.md)
    asking '{"settings": {"client_tools": [{"namespace": "crm", "name": "find"}]}, "input": {"text": "Who is customer 7?"}}'
    THREAD=$thread QUESTION=$question
    ;;
  workspaces.md) finished '{"input": {"command": "mkdir src dist; echo package main >src/main.go; echo built >dist/app"}}' ;;
  *) finished '{"input": {"text": "Hello."}}' ;;
esac

case $page in
  batch.md) echo '{"id": "first", "prompt": "Hello."}' >tasks.jsonl ;;
  checks.md) printf 'lint test:\n\ttrue\n' >Makefile ;;
  commands.md) git init -q && echo '{"type": "object"}' >review.json && echo '{}' >task.txt && trap 'spindle tenant delete search --yes' EXIT ;;
  export.md) spindle context add lab "$server" --no-key ;;
  instructions.md) mkdir -p skills/release && printf -- '---\ndescription: Makes a release.\n---\n' >skills/release/SKILL.md ;;
  mcp.md) echo a-long-enough-token >token.txt ;;
  operating.md | quotas.md) spindle tenant create search && trap 'spindle tenant delete search --yes' EXIT ;;
esac
