# shellcheck shell=bash disable=SC2154 # the variables of common.sh and cmake.sh
# `cmake --install` of this checkout's build.

source "$checkout/scripts/lib/cmake.sh"

build_and_install() {
  local prefix=$1 name
  shift
  local -a targets=(cnnbench cnnbench_shared)
  for name in "$@"; do
    enable_module "$name" "${options_of[$name]}"
    targets+=("cnnbench_${name}_module")
  done
  compile "${targets[@]}"
  for name in core "$@"; do
    logged "$build/install.log" in_toolchain cmake --install "$build" --prefix "$prefix" --component "$name" ||
      fail "could not install into $prefix. Check the free space there."
  done
}

# install_with_modules PREFIX MODULE...
install_with_modules() {
  local name
  local -A options_of
  for name in "${@:2}"; do
    options_of[$name]=$(module_options "$name")
    # It is for other machines, so this one need not have a driver.
    if [[ $name == cuda && -z ${options_of[cuda]} ]]; then
      options_of[cuda]=$(CNNBENCH_CUDA=conda module_options cuda)
    fi
  done
  with_build_lock build_and_install "$@"
}
