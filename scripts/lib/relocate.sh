# shellcheck shell=bash disable=SC2154 # the variables of common.sh and cmake.sh
# Frees the programs of the CMake build in $build from the folders that their libraries are in.

# cached NAME prints a variable of the build.
cached() {
  sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"
}

# libraries_of FILE... prints "NAME PATH" for each library that these load, directly or through another.
libraries_of() {
  env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$@" |
    awk '$2 == "=>" && $3 ~ /^\// && !seen[$1]++' |
    sed -E 's/^\s*(\S+) => (.*) \(0x.*/\1 \2/'
}

# copy_libraries FOLDER copies the libraries that standard input lists, as libraries_of does.
copy_libraries() {
  local name path
  mkdir -p -- "$1"
  while read -r name path; do
    if [[ ! -e $1/$name ]]; then
      cp -L -- "$path" "$1/$name"
      # Nine tenths of conda's are for debuggers.
      [[ $name != libstdc++* ]] || strip_files "$1/$name"
    fi
  done
}

strip_files() {
  "$(cached CMAKE_STRIP)" --strip-unneeded "$@"
}

rpath_of() {
  LC_ALL=C "$(cached CMAKE_READELF)" -d "$1" | sed -nE 's/.*\((RPATH|RUNPATH)\).*\[(.*)\]$/\2/p'
}

# set_rpath FILE RPATH. It can be no longer than the one that the file has.
set_rpath() {
  "$(cached CMAKE_COMMAND)" "-Dfile=$1" "-Drpath=$2" -P "$checkout/cmake/set_rpath.cmake" >/dev/null
}

# write_archive FOLDER FILE packs the folder, under its own name.
write_archive() {
  tar -C "${1%/*}" --owner=0 --group=0 -cz "${1##*/}" >"$2.part" || { rm -f -- "$2.part" && return 1; }
  mv -f -- "$2.part" "$2"
}
