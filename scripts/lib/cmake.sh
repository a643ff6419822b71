# shellcheck shell=bash disable=SC2154 # the variables of common.sh and cache.sh
# This checkout's CMake build. Sets $toolchain (the environment's prefix) and $build (the build folder).

source "$checkout/scripts/lib/environments.sh"
source "$checkout/scripts/lib/jobs.sh"

toolchain=$(environment_prefix build)
build=${toolchain%/env}/builds/$(digest <<<"$checkout ${CNNBENCH_CMAKE_FLAGS:-}")

# Compilers and CMake read dozens of variables (CXXFLAGS, CPATH, LD_LIBRARY_PATH, ...), and the user's are
# meant for another toolchain.
in_toolchain() {
  env -i PATH="$toolchain/bin:$PATH" TMPDIR="${TMPDIR:-/tmp}" "$@"
}

with_build_lock() {
  mkdir -p "$build" || fail "cannot create $build. Set CNNBENCH_CACHE to a folder that you can write."
  locked "$build/lock" "$@"
}

# list_files PATH... prints the modification time, size and name of each file below these paths.
list_files() {
  (cd "$checkout" && find -L "$@" -type f -printf '%T@ %s %p\n') | LC_ALL=C sort
}

# module_options NAME installs what a module needs, and prints its arguments for CMake, one a line.
module_options() (
  # shellcheck disable=SC1090 # one file for each module
  source "$checkout/scripts/lib/modules/$1.sh"
)

# enable_module NAME OPTIONS makes the module a part of this build from now on.
enable_module() {
  if [[ $(cat "$build/$1.options" 2>/dev/null) != "$2" || ! -e $build/$1.options ]]; then
    if [[ -e $build/$1.options ]]; then
      rm -f "$build/configured" # or CMake would keep the libraries that it found before
    fi
    echo "$2" >"$build/$1.options"
  fi
}

enable_all_modules() {
  local file name options
  for file in "$checkout"/scripts/lib/modules/*.sh; do
    name=$(basename "$file" .sh)
    options=$(module_options "$name")
    with_build_lock enable_module "$name" "$options"
  done
}

# Tests are always configured, so that the launcher and the tests share every object file.
configure() {
  local -a flags compiler=("$toolchain"/bin/*-conda-linux-gnu-g++)
  read -ra flags <<<"${CNNBENCH_CMAKE_FLAGS:-}"
  local options modules=''
  for options in "$build"/*.options; do
    if [[ -e $options ]]; then
      modules+="$(basename "$options" .options);"
      mapfile -t -O "${#flags[@]}" flags < <(grep . "$options")
    fi
  done
  # CMake remembers a failed or interrupted search for the compiler and libraries.
  if [[ ! -e $build/configured ]]; then
    flags+=(--fresh)
  fi
  rm -f "$build/configured"
  logged "$build/configure.log" in_toolchain cmake -S "$checkout" -B "$build" -G Ninja \
    -DCMAKE_CXX_COMPILER="${compiler[0]}" -DCMAKE_PREFIX_PATH="$toolchain" -DCNNBENCH_TESTS=ON \
    -DCMAKE_INSTALL_LIBDIR=lib -DCNNBENCH_MODULES="$modules" "${flags[@]}" ||
    fail "CMake failed. Fix the error above; if it is about the tools, delete ${toolchain%/env} and run again."
  touch "$build/configured"
}

# Ninja rebuilds only from files newer than its output, so it misses one replaced by an older copy (mv, cp -p,
# rsync, tar). Takes the listing of the last build, and succeeds if that has happened since.
has_backdated_file() {
  [[ -e $1 ]] && awk -v built="$(date -r "$1" +%s.%N)" '
    { name = $0; sub(/^[^ ]* [^ ]* /, "", name) }
    NR == FNR { before[name] = $0; next }
    name in before && before[name] != $0 && $1 < built { found = 1 }
    END { exit !found }' "$1" <(list_files include src tests)
}

# compile TARGET...
compile() {
  local jobs
  jobs=$(parallel_jobs)
  note "building (log: $build/build.log)"
  configure
  if has_backdated_file "$build/compiled.list"; then
    in_toolchain ninja -C "$build" -t clean >/dev/null
  fi
  list_files include src tests >"$build/compiled.list"
  logged "$build/build.log" in_toolchain ninja -C "$build" -j "$jobs" "$@" ||
    fail "the build failed. Fix the error above; if a compiler was killed for lack of memory, set" \
      "CMAKE_BUILD_PARALLEL_LEVEL=1."
}
