#!/usr/bin/env bash
# Usage: fix-ci.sh LOG COMMAND [PATH...]
#
# In the checkout of a CI job whose COMMAND has failed with the output in LOG, has an agent mend the
# cause without changing the PATHs, and opens a pull request only if COMMAND then passes.
set -euo pipefail
log=${1:?name the log of the job} command=${2:?name the command that failed}
shift 2
: "${SPINDLE_SERVER:?}" "${GITHUB_TOKEN:?}" "${GITHUB_API_URL:?}" "${GITHUB_REPOSITORY:?}" "${GITHUB_REF_NAME:?}"

commit=$(git rev-parse HEAD)
branch=spindle/fix-${commit:0:12}
pulls=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pulls

github() {
  curl --silent --show-error --fail-with-body --header @<(echo "Authorization: Bearer $GITHUB_TOKEN") "$@"
}

# A job that is run again does not pay for a second fix.
open=$(github --get --data-urlencode "head=${GITHUB_REPOSITORY%/*}:$branch" "$pulls" | jq -r '.[0].html_url // empty')
if [ -n "$open" ]; then
  echo "$open"
  exit
fi

checks=(--check "$command")
if [ $# -gt 0 ]; then
  checks+=(--check "git diff --stat --exit-code $commit -- ${*@Q}")
fi

# What the job has left lying around must not get into the commit.
untracked=$(git status --porcelain)
if [ -n "$untracked" ]; then
  echo "The checkout has changes. Keep the log outside it, and have git ignore what the job builds:"$'\n'"$untracked" >&2
  exit 2
fi

# The agent gets the files and the log, and no credential. Unless its checks pass, this ends the script.
turn=$(spindle run --server "$SPINDLE_SERVER" --apply --json --max-time 30m --file "$log" "${checks[@]}" \
  "CI fails on this commit, and its log is attached. Find the cause and mend it. Answer with what was wrong." | jq -c '.turn_ended // empty')

git add --all
if git diff --cached --quiet; then
  echo "The command passes with no change, so the failure may be a flaky one." >&2
  exit 1
fi
git switch --quiet --create "$branch"
git -c user.name=Spindle -c user.email=agent@spindle.invalid commit --quiet --message "Mend the build of ${commit:0:12}"
git push --quiet --force origin "$branch"

# The model's and the commands' words are indented as code, so that they can mention and link to nothing.
jq --arg head "$branch" --arg base "$GITHUB_REF_NAME" '
  def quoted: "    " + gsub("\r\n|[\r\n]"; "\n    ");
  {
    title: "Mend the build of \($base)", $head, $base,
    body: ([
      "The agent says:", (.answer | quoted),
      "Spindle ran these checks on the change, and they passed:", (.checks[] | "$ \(.name)\n\(.output[-2000:])" | quoted),
      "It took \(.profile.duration_ms | tonumber / 1000) s and \(.spend.tokens) tokens, for $\(.spend.nano_usd | tonumber / 1e9). Thread: `\(.thread_id)`."
    ] | join("\n\n"))
  }' <<<"$turn" | github --json @- "$pulls" | jq -r .html_url
