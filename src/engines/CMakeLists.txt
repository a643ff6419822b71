cnnbench_library(engines USES cnnbench_graph DNNL::dnnl hwy::hwy)

# Highway compiles each SIMD kernel once for each target. These stay: the compiler's baseline, AVX2, AVX-512,
# AVX-512 with AMD's bf16, and NEON. The others add nothing, or have vectors of no fixed size, which a tile cannot
# hold.
target_compile_definitions(cnnbench_engines PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|((HWY_AVX3-1)&~HWY_AVX3_ZEN4)|HWY_ALL_SVE|HWY_NEON_BF16|HWY_RVV)")

if(DNNL_CPU_RUNTIME STREQUAL "OMP")
  message(WARNING "This oneDNN uses OpenMP, whose threads compete with cnnbench's own. "
                  "One built with ONEDNN_CPU_RUNTIME=THREADPOOL is faster.")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(cnnbench_engines PRIVATE OpenMP::OpenMP_CXX)
endif()
