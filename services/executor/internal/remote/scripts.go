package remote

// mirrorPath is where jobs see a mirror's folder. The repository is mirrorPath/git.
const mirrorPath = "/mirror"

// fetchScript brings a mirror up to date, and prints the commit that REF names. It has the mirror to
// itself, so a lock file is one that a killed git left. One that is damaged is cloned afresh. A ref
// that a clone does not bring, such as a pull request's, is fetched by name. The anchor keeps
// the history in sight when pruning takes a branch that was renamed.
const fetchScript = `git() { command git -c gc.autoDetach=false -c maintenance.autoDetach=false "$@"; }
update() {
	find git '(' -name '*.lock' -o -name 'tmp_*' ')' -type f -delete
	git --git-dir=git update-ref refs/anchor HEAD 2>/dev/null
	git --git-dir=git fetch --quiet --prune -- "$URL" '+refs/heads/*:refs/heads/*' '+refs/tags/*:refs/tags/*'
}
sound() { git --git-dir=git fsck --connectivity-only >/dev/null 2>&1; }
[ -z "$SUSPECT" ] || sound || rm -rf git
if [ -e git ] && ! update; then
	! sound || exit 1
	rm -rf git
fi
if [ ! -e git ]; then
	trap 'rm -rf ` + mirrorPath + `/draft' EXIT
	rm -rf draft
	git clone --quiet --bare --template= -- "$URL" draft
	mv draft git
elif [ -n "$FOLLOW_HEAD" ]; then
	head=$(git ls-remote --symref -- "$URL" HEAD | sed -n 's/^ref: \(.*\)\tHEAD$/\1/p')
	[ -z "$head" ] || git --git-dir=git symbolic-ref HEAD "$head"
fi
cd git
[ -n "$REF" ] || exit 0
git rev-parse --quiet --verify "$REF^{commit}" && exit
git check-ref-format --allow-onelevel "$REF" || refuse "$REF is not a branch, tag or commit"
git fetch --quiet -- "$URL" "$REF"
git rev-parse --verify 'FETCH_HEAD^{commit}'`

// checkoutScript copies a mirror to DIR, in place of an earlier try. It prints the commit that it checks out, and the path,
// commit and URL of each submodule, all ended by NUL.
const checkoutScript = `[ ! -e "$DIR" ] || find "$DIR" -mindepth 1 -delete
git clone --quiet --no-hardlinks ${COMMIT:+--no-checkout} ` + mirrorPath + `/git "$DIR"
cd "$DIR"
git remote set-url origin "$URL"
[ -z "$AUTHOR_NAME" ] || git config user.name "$AUTHOR_NAME"
[ -z "$AUTHOR_EMAIL" ] || git config user.email "$AUTHOR_EMAIL"
if git show-ref --quiet --verify "refs/remotes/origin/$BRANCH" && [ "$BRANCH" != HEAD ]; then
	git checkout --quiet --track -B "$BRANCH" "refs/remotes/origin/$BRANCH"
elif [ -n "$COMMIT" ]; then
	git checkout --quiet --detach "$COMMIT"
fi
printf '%s\0' "$(git rev-parse --quiet --verify HEAD)"
[ -n "$SUBMODULES" ] && [ -f .gitmodules ] || exit 0
if [ "$(git config --file .gitmodules --name-only --get-regexp '^submodule\..*\.path$' | wc -l)" -gt "$MAX_SUBMODULES" ]; then
	echo "it has more than $MAX_SUBMODULES submodules" >&2
	exit 1
fi
export GIT_LITERAL_PATHSPECS=1
{ git config --file .gitmodules --name-only --get-regexp '^submodule\..*\.path$' || [ $? = 1 ]; } | while IFS= read -r key; do
	path=$(git config --file .gitmodules "$key")
	[ "$(git ls-tree HEAD -- "$path" | cut -d' ' -f2)" = commit ] || continue
	git submodule --quiet init -- "$path"
	[ "$(git config "${key%.path}.update")" != none ] || continue
	printf '%s\0' "$path" "$(git rev-parse "HEAD:$path")" "$(git config "${key%.path}.url")"
done`

// absorbScript moves the submodules' repositories to where git itself would have put them.
const absorbScript = `git submodule --quiet absorbgitdirs`

// refreshScript leaves the workspace's own tags alone, which pruning would not.
const refreshScript = `fetch() {
	git -c core.hooksPath=/dev/null -c core.fsmonitor= -c protocol.file.allow=always -c fetch.pruneTags=false \
		fetch --quiet --no-tags --no-recurse-submodules --no-auto-gc --no-write-fetch-head "$1" ` + mirrorPath + `/git "$2"
}
fetch --prune '+refs/heads/*:refs/remotes/origin/*'
fetch --no-prune '+refs/tags/*:refs/tags/*'`
