package export

// locate sets `real` to where NAME leads.
const locate = `root=$(pwd -P)
[ -e "./$NAME" ] || missing "it is not there"
real=$(readlink -f "./$NAME" && echo .) && real=${real%??}
[[ $real/ == "$root"/* ]] || refuse "it leads out of the workspace"
`

const fileScript = locate + `[ -f "$real" ] || refuse "it is not a regular file"
cat "$real"`

// archiveScript lets a file change while it is read, which is tar's exit code 1.
const archiveScript = locate + `[ -d "$real" ] || refuse "it is not a folder"
tar --create --gzip --file=- --numeric-owner --owner=0 --group=0 --directory="$real" . || [ $? = 1 ]`

// staging has what both patches need, with an index and new objects that are the job's own.
// Git would take a repository within the tree for a submodule, unless the index has a file there.
const staging = `export GIT_LITERAL_PATHSPECS=1 GIT_NO_LAZY_FETCH=1
git() { command git -c core.fsmonitor= -c core.hooksPath=/dev/null -c core.splitIndex=false -c core.safecrlf=false "$@"; }
stage() {
	local blob dir found=yes
	blob=$(git hash-object -w --stdin </dev/null)
	while [ -n "$found" ]; do
		found=
		while IFS= read -r -d '' dir; do
			git update-index --add --replace --cacheinfo "100644,$blob,$dir.spindle-stand-in"
			found=yes
		done < <(git ls-files -z --others --exclude-standard | grep -z '/$')
	done
	git add --all
}
show() { git diff-index --cached --patch --binary --no-renames --ignore-submodules --src-prefix="a/$2" --dst-prefix="b/$2" "$1" --; }
`

// commitPatchScript compares the workspace with COMMIT, and each submodule with the commit that
// it had there. The repository's own settings say what is ignored, and how lines end.
const commitPatchScript = staging + `compare() (
	unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY
	base=$1 prefix=$2 own=$(mktemp -d) submodules=()
	cd "$root/$prefix"
	index=$(git rev-parse --git-path index)
	[ ! -e "$index" ] || cp -p "$index" "$own/index"
	mkdir -p "$own/objects/info"
	git rev-parse --path-format=absolute --git-path objects >"$own/objects/info/alternates"
	export GIT_INDEX_FILE=$own/index GIT_OBJECT_DIRECTORY=$own/objects
	git update-index -q --unmerged --ignore-submodules --refresh
	while IFS= read -r -d '' path; do
		if [ "$(git ls-tree "$base" -- "$path" | cut -d' ' -f2)" != commit ]; then
			git update-index --force-remove -- "$path"
		elif [ -e "$path/.git" ]; then
			submodules+=("$path")
		fi
	done < <(git ls-files -z --stage | grep -z ^160000 | cut -z -f2-)
	stage
	show "$base" "$prefix"
	for path in "${submodules[@]}"; do
		compare "$(git rev-parse "$base:$path")" "$prefix$path/"
	done
)
root=$PWD
[ -e .git ] || missing "the workspace is not a git repository"
base=${COMMIT:-$(git hash-object -t tree /dev/null)}
git cat-file -e "$base^{tree}" 2>/dev/null || missing "the repository no longer has the commit $base"
compare "$base" ""`

// originPath is where a job sees the files that a workspace was made with.
const originPath = "/origin"

// originPatchScript compares the workspace with originPath, or with nothing, byte for byte. A file
// counts on both sides if on either it is tracked by the tree's own repository, or is not ignored.
const originPatchScript = staging + `git init --quiet --bare /tmp/git
mkdir -p /tmp/git/info /tmp/empty
echo '* -text !eol -ident !filter !working-tree-encoding' >/tmp/git/info/attributes
enter() {
	cd "$1"
	export GIT_DIR=/tmp/git GIT_WORK_TREE=$1 GIT_INDEX_FILE=/tmp/$2
}
survey() {
	enter "$@"
	cat .git/info/exclude >/tmp/git/info/exclude 2>/dev/null || true
	stage
	git ls-files -z
	GIT_DIR=.git GIT_INDEX_FILE=.git/index git ls-files -z 2>/dev/null || true
}
complete() {
	enter "$@"
	git ls-files -z --others | sort -z | comm -z -12 - /tmp/counted | git update-index -z --add --stdin
}
root=$PWD origin=` + originPath + `
[ -e $origin ] || origin=/tmp/empty
{ survey $origin before; survey "$root" after; } | sort -z -u >/tmp/counted
complete $origin before
base=$(git write-tree)
complete "$root" after
show "$base" ""`
