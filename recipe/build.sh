# shellcheck shell=bash disable=SC2154 # rattler-build and the compilers' packages set the variables
set -euo pipefail

read -ra flags <<<"$CMAKE_ARGS ${CNNBENCH_CMAKE_FLAGS:-}"
IFS=',; ' read -ra modules <<<"${CNNBENCH_MODULES:-}"

# Without conda's tuning and hardening flags, so that the program is the one whose speed is documented.
CXXFLAGS=$(grep -oE -- '(^| )(-I|-isystem )[^ ]+' <<<"$CXXFLAGS" | tr -d '\n')

# The program gets no whole path: conda rewrites those in place, but the compiler has fixed their lengths.
cmake -S . -B build-conda -G Ninja -DCNNBENCH_MODULES="$(IFS=';' && echo "${modules[*]}")" \
  -DCNNBENCH_MPI_LIBRARY="$PREFIX/lib/libmpi.so" -DCNNBENCH_MPI_INCLUDES="$PREFIX/include" \
  -DMPIEXEC_EXECUTABLE:STRING=mpirun -DCNNBENCH_LIBTENSORFLOW:STRING=libtensorflow.so.2 "${flags[@]}"
cmake --build build-conda --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$CPU_COUNT}"
cmake --install build-conda --strip

for name in "${modules[@]}"; do
  if [[ $name != none && ! -e $PREFIX/lib/cnnbench/$name.so ]]; then
    echo "The module '$name' was not built. CMake says why, above." >&2
    exit 1
  fi
done
mkdir -p "$PREFIX/lib/cnnbench"
echo "Install the conda package cnnbench-MODULE." >"$PREFIX/lib/cnnbench/remedy.txt"
