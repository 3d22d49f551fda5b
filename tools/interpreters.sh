# shellcheck shell=bash
# What tools/repl and tools/check-repl share: the interpreters, each in a conda-forge environment of
# its own. XTAPE_CACHE says where those go.

cache=${XTAPE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/xtape}

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# find_header PREFIX: sets `header` to the one file that an interpreter includes.
find_header() {
  [ -f "$1/include/xtape/cling.hpp" ] || die "expected an installed xtape in $1"
  header=$(cd "$1" && pwd)/include/xtape/cling.hpp
}

# set_up NAME PACKAGE...: makes the environment NAME, unless it has these packages already.
set_up() {
  local folder=$cache/$1 installer
  shift
  [ "$(cat "$folder/.packages" 2>/dev/null)" = "$*" ] && return
  installer=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "$* comes from conda-forge, which takes micromamba, mamba or conda on PATH; install one"
  echo "Installing $* from conda-forge into $folder (once, and over 1 GB)" >&2
  local action=create
  [ -d "$folder/conda-meta" ] && action=install
  "$installer" "$action" --yes --prefix "$folder" --override-channels --channel conda-forge "$@" \
    </dev/null >&2 || die "could not install $*"
  echo "$*" >"$folder/.packages"
}

# within NAME COMMAND...: cling finds the standard library through its environment's compiler.
within() {
  local folder=$cache/$1
  shift
  CONDA_PREFIX=$folder PATH=$folder/bin:$PATH "$@"
}

# Later versions on conda-forge do not install, or silently leave variables uninitialised.
set_up_cling() { set_up cling cling=0.9; }
