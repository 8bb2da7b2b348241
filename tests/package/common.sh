# shellcheck shell=bash
# Sourcing it moves to an empty folder outside the checkout, which holds a copy of the project.
set -euo pipefail
export LC_ALL=C

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$here/project" "$work"
cd "$work"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# quietly COMMAND...: shows its output only if it fails.
quietly() { "$@" &>log || fail "$*"$'\n'"$(<log)"; }

expect_pack() { [[ $("$@") == "1 3 5" ]] || fail "$* packed something else"; }
