# shellcheck shell=bash
# The MPI under $CNNBENCH_MPI, else the one on the PATH, else Open MPI from conda-forge. Every rank runs this,
# and must print the same as the shell that started it, even though mpirun adds its own folder to the PATH.

# mpi_options BIN prints the options for the MPI whose programs are in BIN. Fails if it cannot be built against.
mpi_options() {
  local bin word folder name header='' library='' includes='' mpirun=''
  local -a words folders=() names=()
  bin=$(readlink -f -- "$1") || return
  # Open MPI's wrapper, too, refuses to start without a home.
  read -ra words < <(HOME=${HOME:-/dev/null} "$bin/mpicc" -show 2>/dev/null | tr -d '"') || return
  for word in "${words[@]}"; do
    case $word in
      -I?*) [[ ! -d ${word#-I} ]] || includes+="${word#-I};" ;;&
      -I?*) [[ ! -e ${word#-I}/mpi.h ]] || header=found ;;
      -L?*) folders+=("${word#-L}") ;;
      -lmpi*) names+=("${word#-l}") ;;
    esac
  done
  for folder in "${folders[@]}" "$bin"/../lib{,64}; do
    for name in "${names[@]}"; do
      if [[ -z $library && -e $folder/lib$name.so ]]; then
        library=$folder/lib$name.so
      fi
    done
  done
  [[ -n $header && -n $library ]] || return
  for name in mpiexec mpirun; do
    [[ ! -x $bin/$name ]] || mpirun=$bin/$name
  done
  printf '%s\n' "-DCNNBENCH_MPI_LIBRARY=$library" "-DCNNBENCH_MPI_INCLUDES=${includes%;}" \
    "-DMPIEXEC_EXECUTABLE=$mpirun"
}

if [[ ${CNNBENCH_MPI:-conda} != conda ]]; then
  mpi_options "$CNNBENCH_MPI/bin" ||
    fail "CNNBENCH_MPI is $CNNBENCH_MPI, but 'bin/mpicc -show' there names no mpi.h and shared library. Give" \
      "the folder that an MPI is installed in, or 'conda' for Open MPI from conda-forge."
elif [[ -n ${CNNBENCH_MPI:-} ]] || ! program=$(command -v mpirun || command -v mpicc) ||
  ! mpi_options "${program%/*}"; then
  prefix=$(environment_prefix mpi)
  mpi_options "$prefix/bin" || fail "the Open MPI in $prefix is damaged. Delete ${prefix%/env} and run again."
fi
