# shellcheck shell=bash
# Sourced by the project's scripts, to install what they need.

xtape_cache=${XTAPE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/xtape}

# need_packages PACKAGE...: installs those of these Debian packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian; going on as if these were installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing with apt-get: ${missing[*]}" >&2
  # One unreachable source fails the update, and need not stop the install.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# conda_environment NAME PACKAGE...: prints the path of a cached environment with these packages
# from conda-forge, which it makes if need be.
conda_environment() {
  local prefix=$xtape_cache/$1 conda
  shift
  if [[ $(cat "$prefix/.packages" 2>/dev/null) != "$*" ]]; then
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
      echo "This needs $* from conda-forge: install micromamba, mamba or conda first." >&2
      return 1
    }
    echo "Installing from conda-forge into $prefix: $*" >&2
    rm -rf "$prefix"
    "$conda" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" </dev/null >&2 || return
    echo "$*" >"$prefix/.packages"
  fi
  echo "$prefix"
}
