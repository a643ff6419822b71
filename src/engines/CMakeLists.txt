cnnbench_library(engines USES cnnbench_graph DNNL::dnnl hwy::hwy)
cnnbench_limit_instruction_sets(cnnbench_engines PUBLIC HWY_AVX3_ZEN4)

if(DNNL_CPU_RUNTIME STREQUAL "OMP")
  message(WARNING "This oneDNN uses OpenMP, whose threads compete with cnnbench's own. "
                  "One built with ONEDNN_CPU_RUNTIME=THREADPOOL is faster.")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(cnnbench_engines PRIVATE OpenMP::OpenMP_CXX)
endif()
