# shellcheck shell=bash
# Chooses the folder that holds environments and builds, and sets $cache to it.

# conda's g++ has its prefix pasted, unquoted, into its specs file, and the prefix also ends up in search
# paths and CMake lists.
suits_the_compiler() {
  [[ $1 != *[[:space:]:\;,%\$\#\'\"\\]* ]]
}

choose_cache() {
  local folder
  if [[ -n ${CNNBENCH_CACHE:-} ]]; then
    folder=$(realpath -m -- "$CNNBENCH_CACHE")
    suits_the_compiler "$folder" ||
      fail "CNNBENCH_CACHE is '$folder', but conda's compiler fails under a path with spaces or" \
        "punctuation such as : ; , % \$ #. Choose a folder without them."
    mkdir -p "$folder" || fail "cannot create $folder. Set CNNBENCH_CACHE to a folder that you can write."
    echo "$folder"
    return
  fi

  if [[ -n ${XDG_CACHE_HOME:-}${HOME:-} ]]; then
    folder=$(realpath -m -- "${XDG_CACHE_HOME:-$HOME/.cache}/cnnbench")
    if suits_the_compiler "$folder" && mkdir -p "$folder" 2>/dev/null; then
      echo "$folder"
      return
    fi
  fi

  # Anybody can create this name first, and we run programs from it: hence the test of its owner.
  folder=$(realpath -m -- "${TMPDIR:-/var/tmp}")/cnnbench-$UID
  if suits_the_compiler "$folder" && (umask 077 && mkdir -p "$folder") && [[ -O $folder && ! -L $folder ]]; then
    echo "$folder"
    return
  fi
  fail "neither the home folder nor $folder can hold the cache." \
    "Set CNNBENCH_CACHE to a folder of your own, without spaces in its path."
}

# shellcheck disable=SC2034 # for the scripts that source this one
cache=$(choose_cache)
