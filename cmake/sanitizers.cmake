# The compiler's side of `scripts/test --sanitize`; scripts/lib/sanitizers.sh has the run's.
set(CNNBENCH_SANITIZE "" CACHE STRING "Build with sanitizers: address (with undefined behaviour) or thread")

if(CNNBENCH_SANITIZE STREQUAL "address")
  # The assertions check the indices of spans, which the sanitizer cannot where one block holds many tensors.
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=address,undefined,float-cast-overflow -D_GLIBCXX_ASSERTIONS")
  # The first report ends the process anyway, and code that cannot go on after one is smaller and faster.
  string(APPEND CMAKE_CXX_FLAGS " -fno-sanitize-recover=all")
elseif(CNNBENCH_SANITIZE STREQUAL "thread")
  string(APPEND CMAKE_CXX_FLAGS " -fsanitize=thread")
  # Their threads are all inside libraries, whose locks the sanitizer cannot see.
  list(REMOVE_ITEM CNNBENCH_MODULES tensorflow cuda)
elseif(CNNBENCH_SANITIZE)
  message(FATAL_ERROR "CNNBENCH_SANITIZE is '${CNNBENCH_SANITIZE}'. Set it to address or thread.")
else()
  return()
endif()

# Instrumented code takes long to optimize, and a report needs only line numbers.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -fno-omit-frame-pointer")
# Kernels that this machine cannot run would take half of the kernels' time to compile.
file(STRINGS /proc/cpuinfo avx512 REGEX "avx512f" LIMIT_COUNT 1)
if(NOT avx512)
  add_compile_definitions("HWY_BROKEN_TARGETS=(HWY_AVX2-1)")
endif()
