cnnbench_library(base USES Threads::Threads ${CMAKE_DL_LIBS})
cnnbench_add_build_id(cnnbench_base)
