# shellcheck shell=bash disable=SC2154 # the variables of common.sh and cache.sh
# Turns a group of environment.yml into an environment in the cache.

source "$checkout/scripts/lib/cache.sh"
source "$checkout/scripts/lib/installers.sh"

group_specs() {
  awk -v group="$1" '
    $1 == "#" && $2 == "group:" { inside = ($3 == group) }
    inside && sub(/^ *- /, "")' "$checkout/environment.yml"
}

# Prints the folder of a group's environment and of the builds that use it. A changed spec names a new
# folder, so an environment never changes under a running program.
group_folder() {
  local specs
  specs=$(group_specs "$1")
  [[ -n $specs ]] || fail "environment.yml has no group '$1'. Name one of its '# group:' lines."
  echo "$cache/$1-$(digest <<<"$HOSTTYPE $specs")"
}

# An environment cannot be moved once created, so a marker written last tells a whole one from the remains
# of an interrupted set-up.
is_installed() {
  [[ -e $1/installed && -d $1/env/bin ]]
}

install_group() {
  local group=$1 folder=$2 installers installer
  local -a specs
  if is_installed "$folder"; then
    return
  fi
  mapfile -t specs < <(group_specs "$group")
  installers=$(available_installers)
  describe_cpu_by_level
  for installer in $installers; do
    note "installing the $group packages with $installer into $folder (first use only)"
    rm -rf "$folder"
    mkdir "$folder"
    if logged "$folder.log" "install_with_$installer" "$folder" "${specs[@]}"; then
      touch "$folder/installed"
      return
    fi
    note "$installer failed; its output is above"
  done
  fail "could not install the $group packages from conda-forge. Check the network and the free space in" \
    "$cache, or put micromamba on the PATH, and run again. docs/developers/building.md shows how to build without conda."
}

# Prints the prefix of a group's environment, installing it first if need be.
environment_prefix() {
  local folder
  folder=$(group_folder "$1")
  if ! is_installed "$folder"; then
    # One lock for all groups, since they share the downloaded packages.
    locked "$cache/install.lock" install_group "$1" "$folder"
  fi
  echo "$folder/env"
}
