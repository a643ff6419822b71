cnnbench_library(cli USES cnnbench_run cnnbench_suite)
# This code runs once, for a millisecond, and every new user waits for it to compile.
target_compile_options(cnnbench_cli PRIVATE -O0)

add_executable(cnnbench main.cpp)
# The linker keeps the first copy of a template that it meets, so the optimized folders have to come first.
foreach(folder IN LISTS CNNBENCH_FOLDERS)
  if(NOT folder MATCHES "^(suite|api|cli)$")
    target_sources(cnnbench PRIVATE $<TARGET_OBJECTS:cnnbench_${folder}>)
  endif()
endforeach()
target_link_libraries(cnnbench PRIVATE cnnbench_cli)
cnnbench_set_options(cnnbench)
set_target_properties(cnnbench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS cnnbench)
