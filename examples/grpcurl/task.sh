#!/usr/bin/env bash
# Gives Spindle a task over gRPC, prints what the agent says and then the diff, and fails unless the turn completes.
# The server has reflection, so grpcurl needs no proto files.
set -euo pipefail

call() {
  local options=(-expand-headers -H "authorization: Bearer \${SPINDLE_TOKEN}" -d "$2")
  [[ $SPINDLE_SERVER == https://* ]] || options+=(-plaintext)
  grpcurl "${options[@]}" "${SPINDLE_SERVER#*://}" "spindle.v1.ThreadService/$1"
}

created=$(call CreateThread "$(jq --null-input --arg task "$*" '{input: {text: $task}}')")

call FollowEvents "$(jq '{thread_id: .thread.id, until_idle: true}' <<<"$created")" |
  jq --unbuffered --raw-output '.events[]?.itemCompleted.agentMessage.text // empty'

call GetTurn "$(jq '{thread_id: .thread.id, turn_id: .routing.turnId}' <<<"$created")" |
  jq --raw-output 'if .status == "TURN_STATUS_COMPLETED" then .diffs[]?.patch else error(.error.message // .status) end'
