add_library(pool_module MODULE pool_module.cpp)
target_link_libraries(pool_module PRIVATE cnnbench_base)
target_link_options(pool_module PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--strip-all)

# As from another build, and from a release that had no build IDs.
add_library(foreign_module MODULE foreign_module.cpp)
target_compile_definitions(foreign_module PRIVATE FOREIGN_ID="0123456789abcdef-01234567")
add_library(unmarked_module MODULE foreign_module.cpp)

foreach(target pool_module foreign_module unmarked_module)
  cnnbench_set_options(${target})
  set_target_properties(${target} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/../modules)
endforeach()
