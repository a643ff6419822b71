cnnbench_library(engines USES cnnbench_graph DNNL::dnnl hwy::hwy)
cnnbench_limit_instruction_sets(cnnbench_engines PUBLIC)
# Or where a kernel's inner loop lies in a cache line, and so its speed, would depend on what is linked before it.
target_compile_options(cnnbench_engines PRIVATE -falign-functions=64 -falign-loops=32)

# Or a tile's sums would lie in memory, and checking them would make it ten times slower.
if(CNNBENCH_SANITIZE STREQUAL "address")
  set_source_files_properties(cpu/simd/gemm.cpp cpu/simd/strassen.cpp cpu/simd/winograd.cpp PROPERTIES
    COMPILE_OPTIONS "-O2;-fno-sanitize-address-use-after-scope")
endif()

if(DNNL_CPU_RUNTIME STREQUAL "OMP")
  message(WARNING "This oneDNN uses OpenMP, whose threads compete with cnnbench's own. "
                  "One built with ONEDNN_CPU_RUNTIME=THREADPOOL is faster.")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(cnnbench_engines PRIVATE OpenMP::OpenMP_CXX)
endif()
