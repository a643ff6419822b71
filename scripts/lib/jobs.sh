# shellcheck shell=bash
# How many compilers this machine can run at once.

# Prints, in bytes and one a line, the available memory and the limit of each cgroup around this process.
memory_limits() {
  awk '$1 == "MemAvailable:" { printf "%.0f\n", $2 * 1024 }' /proc/meminfo
  local group
  while IFS=: read -r _ _ group; do
    while true; do
      grep -hsx '[0-9]*' "/sys/fs/cgroup$group/memory.max" "/sys/fs/cgroup/memory$group/memory.limit_in_bytes" || true
      [[ $group == */* ]] || break
      group=${group%/*}
    done
  done < <(grep -sE '^(0::|[0-9]+:memory:)' /proc/self/cgroup)
}

parallel_jobs() {
  if [[ -n ${CMAKE_BUILD_PARALLEL_LEVEL:-} ]]; then
    [[ $CMAKE_BUILD_PARALLEL_LEVEL =~ ^[1-9][0-9]*$ ]] ||
      fail "CMAKE_BUILD_PARALLEL_LEVEL is '$CMAKE_BUILD_PARALLEL_LEVEL'. Set it to 1 or more, or unset it."
    echo "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local bytes_per_job=$((1 << 30)) jobs limit
  # nproc obeys these two, but they are meant for the benchmark.
  jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  for limit in $(memory_limits); do
    if ((limit / bytes_per_job < jobs)); then
      jobs=$((limit / bytes_per_job))
    fi
  done
  echo $((jobs > 0 ? jobs : 1))
}
