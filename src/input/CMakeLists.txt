cnnbench_library(input USES cnnbench_formats)
target_link_libraries(cnnbench_input PRIVATE JPEG::JPEG PNG::PNG hwy::hwy)
# The same instruction sets as in engines/.
target_compile_definitions(cnnbench_input PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|(HWY_AVX3-1)|HWY_ALL_SVE|HWY_NEON_BF16|HWY_RVV)")
