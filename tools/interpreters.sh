# shellcheck shell=bash
# What tools/repl and tools/check-repl share.

# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# header_in PREFIX: prints the path of the one file that an interpreter includes.
header_in() {
  [ -f "$1/include/xtape/cling.hpp" ] || die "expected an installed xtape in $1"
  echo "$(cd "$1" && pwd)/include/xtape/cling.hpp"
}

# within ENVIRONMENT COMMAND...: cling finds the standard library through its environment's compiler.
within() {
  CONDA_PREFIX=$1 PATH=$1/bin:$PATH "${@:2}"
}

# Later versions on conda-forge do not install, or silently leave variables uninitialised.
cling_environment() { conda_environment cling cling=0.9; }
