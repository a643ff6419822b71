# shellcheck shell=bash disable=SC2154 # the variables of common.sh and cache.sh
# install_with_TOOL FOLDER SPEC... creates the environment FOLDER/env from conda-forge alone.
# The user's settings for proxies, mirrors and certificates apply; their channels do not.
# Callers test the status, which turns `set -e` off: every step must pass its failure on itself.

# Prints the tools to try, best first. The last stands in when the machine has none of the others.
available_installers() {
  if [[ -n ${CNNBENCH_INSTALLER:-} ]]; then
    declare -F "install_with_$CNNBENCH_INSTALLER" >/dev/null ||
      fail "CNNBENCH_INSTALLER is '$CNNBENCH_INSTALLER'. Choose micromamba, mamba, conda, pixi or rattler."
    echo "$CNNBENCH_INSTALLER"
    return
  fi
  local tool
  for tool in micromamba mamba conda pixi; do
    if type -P "$tool" >/dev/null; then
      echo "$tool"
    fi
  done
  echo rattler
}

create_like_conda() {
  local tool=$1 folder=$2
  shift 2
  CONDA_PKGS_DIRS=$cache/packages/$tool CONDA_REGISTER_ENVS=false \
    command "$tool" create --yes --prefix "$folder/env" --override-channels --channel conda-forge "$@"
}

install_with_micromamba() {
  MAMBA_ROOT_PREFIX=$cache/packages/micromamba-root create_like_conda micromamba "$@"
}

install_with_mamba() {
  create_like_conda mamba "$@"
}

install_with_conda() {
  create_like_conda conda "$@" --no-default-packages
}

install_with_pixi() (
  local folder=$1 prefix
  shift
  export PIXI_CACHE_DIR=$cache/packages/pixi
  unset PIXI_PROJECT_MANIFEST PIXI_ENVIRONMENT_NAME PIXI_IN_SHELL PIXI_FROZEN PIXI_LOCKED
  # pixi chooses where an environment goes, so `env` is a link to it.
  cd "$folder" &&
    pixi init --channel conda-forge . &&
    pixi add "$@" &&
    prefix=$(pixi run printenv CONDA_PREFIX) &&
    ln -s "$prefix" env
)

# Debian and its relatives ship Python without pip and without venv's ensurepip; either one will do.
fetch_rattler() {
  local target=$1
  local -a request=(install --only-binary :all: --target "$target" 'py-rattler>=0.15,<1')
  local -x PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0
  if python3 -m pip --version; then
    python3 -m pip "${request[@]}"
  elif python3 -m venv "$target/venv"; then
    "$target/venv/bin/python" -m pip "${request[@]}"
  elif type -P uv; then
    uv pip "${request[@]}" --python "$(type -P python3)"
  else
    echo "Without a conda tool, the set-up needs python3 with pip or venv (Debian: python3-pip), or with uv."
    return 1
  fi
}

install_with_rattler() {
  local folder=$1
  shift
  fetch_rattler "$folder/rattler" &&
    PYTHONPATH=$folder/rattler python3 "$checkout/scripts/lib/create_with_rattler.py" \
      "$cache/packages/rattler" "$folder/env" "$@" &&
    rm -rf "$folder/rattler"
}
