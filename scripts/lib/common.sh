# shellcheck shell=bash
# What every script needs: strict mode, the checkout's path, messages, logs and locks.

if [[ $OSTYPE != linux* ]]; then
  echo "cnnbench: this system is $OSTYPE, but cnnbench runs on Linux only. Use a Linux container or machine." >&2
  exit 1
fi

set -euo pipefail
shopt -s inherit_errexit
unset CDPATH

checkout=$(readlink -f -- "${BASH_SOURCE[0]}")
checkout=${checkout%/scripts/lib/common.sh}

note() {
  printf 'cnnbench: %s\n' "$*" >&2
}

fail() {
  note "$@"
  exit 1
}

# Prints a short name for the text on standard input.
digest() {
  local sum
  sum=$(sha256sum)
  echo "${sum:0:12}"
}

# The second is how WSL shows a GPU.
has_nvidia_driver() {
  [[ -e /dev/nvidiactl || -e /usr/lib/wsl/lib/libcuda.so.1 ]]
}

# logged LOG COMMAND... runs the command silently, and shows all that it printed if it fails.
logged() {
  local log=$1
  shift
  "$@" </dev/null >"$log" 2>&1 && return
  cat "$log" >&2
  return 1
}

# locked FILE COMMAND... runs the command in a subshell, one process at a time. The kernel drops the lock
# when its holders die, so an interrupted set-up leaves none behind.
locked() (
  command -v flock >/dev/null || fail "the set-up needs the flock program. Install util-linux."
  exec 9>>"$1" || fail "cannot write $1. Set CNNBENCH_CACHE to a folder that you can write."
  if ! flock -w 2 9; then
    note "waiting for another set-up to finish"
    flock 9 || fail "cannot lock $1. Set CNNBENCH_CACHE to a folder on a file system that has locks."
  fi
  shift
  "$@"
)
