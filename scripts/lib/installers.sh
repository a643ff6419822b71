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

# Makes the tools describe an x86 CPU by its level, as micromamba does. The others give its family, and then find no
# libtensorflow unless the channel or its mirror has a package for that very family.
describe_cpu_by_level() {
  if grep -qsw avx512vl /proc/cpuinfo; then
    export CONDA_OVERRIDE_ARCHSPEC=${CONDA_OVERRIDE_ARCHSPEC:-x86_64_v4}
  elif grep -qsw avx2 /proc/cpuinfo; then
    export CONDA_OVERRIDE_ARCHSPEC=${CONDA_OVERRIDE_ARCHSPEC:-x86_64_v3}
  fi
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

# Prints the first Python that is new enough for py-rattler. RHEL 8's python3 is not, but others may be beside it.
recent_python() {
  local name
  for name in python3 python3.{14..9} python; do
    if type -P "$name" >/dev/null && "$name" -c 'import sys; sys.exit(sys.version_info < (3, 9))' >&2; then
      type -P "$name"
      return
    fi
  done
  echo "Without a conda tool, the set-up needs Python 3.9 or later." >&2
  return 1
}

# Debian and its relatives ship Python without pip and without venv's ensurepip; either one will do.
fetch_rattler() {
  local python=$1 target=$2
  local -a request=(install --only-binary :all: --target "$target" 'py-rattler>=0.15,<1')
  local -x PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0
  if "$python" -m pip --version; then
    "$python" -m pip "${request[@]}"
  elif "$python" -m venv "$target/venv"; then
    "$target/venv/bin/python" -m pip "${request[@]}"
  elif type -P uv; then
    uv pip "${request[@]}" --python "$python"
  else
    echo "Without a conda tool, the set-up needs python3 with pip or venv (Debian: python3-pip), or with uv."
    return 1
  fi
}

install_with_rattler() {
  local folder=$1 python
  shift
  local -a create=("$checkout/scripts/lib/create_with_rattler.py" "$cache/packages/rattler" "$folder/env" "$@")
  # While pip builds a package it hides pip, but it has installed py-rattler for us.
  if [[ -n ${CNNBENCH_RATTLER_PYTHON:-} ]]; then
    "$CNNBENCH_RATTLER_PYTHON" "${create[@]}"
  else
    python=$(recent_python) &&
      fetch_rattler "$python" "$folder/rattler" &&
      PYTHONPATH=$folder/rattler "$python" "${create[@]}" &&
      rm -rf "$folder/rattler"
  fi
}
