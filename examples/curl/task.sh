#!/usr/bin/env bash
# Gives Spindle a task over REST, prints what the agent says and then the patch, and fails unless the turn completes.
set -euo pipefail

api() { curl --silent --show-error --fail-with-body --header "Authorization: Bearer $SPINDLE_TOKEN" "$SPINDLE_SERVER/v1/$1" "${@:2}"; }

created=$(api threads --data "$(jq --null-input --arg task "$*" '{input: {text: $task}}')") || { echo "$created" >&2 && exit 1; }
thread=$(jq --raw-output .thread.id <<<"$created")
turn=$(jq --raw-output .routing.turn_id <<<"$created")
environment=$(jq --raw-output '.thread.environments[0].id' <<<"$created")

api "threads/$thread/events?until_idle=true" --no-buffer |
  sed -nu 's/^data: //p' | jq --unbuffered --raw-output '.item_completed.agent_message.text // empty'

api "environments/$environment/patch"
api "threads/$thread/turns/$turn" | jq --raw-output 'if .status == "TURN_STATUS_COMPLETED" then empty else error(.error.message // .status) end'
