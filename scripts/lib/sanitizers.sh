# shellcheck shell=bash disable=SC2154 # the variables of common.sh
# The run's side of `scripts/test --sanitize`; cmake/sanitizers.cmake has the compiler's.

# Prints the reports, and fails if there are any or if the tests did.
judge_reports() {
  local status=$? report count=0
  for report in "$reports"/*; do
    if [[ -e $report ]]; then
      cat "$report" >&2
      count=$((count + 1))
    fi
  done
  ((count == 0)) || fail "the sanitizers reported on $count process(es); see above, or $reports."
  rmdir "$reports"
  exit "$status"
}

# sanitize KIND makes the rest of this script build and run with these sanitizers. Every process writes its
# report to a file, which fails the script even if no test looks at that process's status or stderr.
sanitize() {
  [[ $1 == address || $1 == thread ]] || fail "--sanitize takes address or thread, not '$1'."
  # The tests run no CUDA kernel, so one architecture is enough.
  export CNNBENCH_CMAKE_FLAGS="${CNNBENCH_CMAKE_FLAGS:-} -DCNNBENCH_SANITIZE=$1 -DCNNBENCH_CUDA_ARCHITECTURES=sm_90"

  reports=$(mktemp -d -t cnnbench-reports-XXXXXX)
  trap judge_reports EXIT
  local lists=$checkout/tests/sanitizers
  # No sanitizer starts under ulimit -v, so this is what stops a test that allocates without end.
  local common="log_path='$reports/report':log_exe_name=1:exitcode=66:hard_rss_limit_mb=8192"
  common+=:handle_sigbus=0 # a test of the doctor has the loader die of a module that is cut short
  # g++ keeps UBSan in a library that writes to stderr whatever its log_path. So it aborts, and ASan logs where.
  export UBSAN_OPTIONS="$common:halt_on_error=1:abort_on_error=1:${UBSAN_OPTIONS:-}"
  export ASAN_OPTIONS="$common:handle_abort=1:detect_leaks=1:strict_init_order=1:${ASAN_OPTIONS:-}"
  export LSAN_OPTIONS="suppressions='$lists/leaks.txt':print_suppressions=0:${LSAN_OPTIONS:-}"
  # It would sleep for a second at the end of each process. A std::thread cannot leak, but one that is about
  # to be joined looks so when a failed job leaves without waiting.
  local threads=atexit_sleep_ms=0:report_thread_leaks=0
  export TSAN_OPTIONS="$common:$threads:suppressions='$lists/races.txt':${TSAN_OPTIONS:-}"
  # By default, Open MPI's ranks must map memory at an address of mpirun's choosing, which a sanitizer has taken.
  export PMIX_MCA_gds=hash
  # It would also patch mmap() and its kin, which are the sanitizer's by then, and crash.
  export OMPI_MCA_memory=^patcher
}
