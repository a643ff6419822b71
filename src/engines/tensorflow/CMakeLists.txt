if(NOT "tensorflow" IN_LIST CNNBENCH_MODULES)
  return()
endif()

# The module opens libtensorflow when it runs, so it builds without one. This is only the default.
find_library(CNNBENCH_LIBTENSORFLOW tensorflow DOC "The libtensorflow that --engine=tensorflow opens by default")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
cnnbench_module(tensorflow SOURCES ${sources} USES cnnbench_graph cnnbench_formats ${CMAKE_DL_LIBS})
target_link_options(cnnbench_tensorflow_module PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_compile_definitions(cnnbench_tensorflow_module PRIVATE
  CNNBENCH_LIBTENSORFLOW="$<$<BOOL:${CNNBENCH_LIBTENSORFLOW}>:${CNNBENCH_LIBTENSORFLOW}>")
