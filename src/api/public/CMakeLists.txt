# libcnnbench and its CMake package. It checks models and starts the program, so it needs no other library.
add_library(cnnbench_shared SHARED entries.cpp)
target_link_libraries(cnnbench_shared PRIVATE cnnbench_api)
target_include_directories(cnnbench_shared PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(cnnbench_shared INTERFACE cxx_std_17)
file(RELATIVE_PATH program ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_BINDIR}/cnnbench)
target_compile_definitions(cnnbench_shared PRIVATE CNNBENCH_PROGRAM_FROM_LIBRARY="${program}")
target_link_options(cnnbench_shared PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
cnnbench_set_options(cnnbench_shared)
set_target_properties(cnnbench_shared PROPERTIES OUTPUT_NAME cnnbench EXPORT_NAME cnnbench SOVERSION 1)
# In place of src/, which our other libraries pass on.
set_property(TARGET cnnbench_shared PROPERTY INTERFACE_INCLUDE_DIRECTORIES
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

# With a C++ runtime of its own, it links into programs whose compiler is older than ours. The sanitizers
# need the shared one, and some systems have no other.
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" CNNBENCH_HAS_STATIC_RUNTIME)
if(CNNBENCH_HAS_STATIC_RUNTIME AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_options(cnnbench_shared PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections
    $<$<CONFIG:Release>:LINKER:--strip-debug>)
endif()

include(CMakePackageConfigHelpers)
write_basic_package_version_file(cnnbenchConfigVersion.cmake COMPATIBILITY SameMajorVersion)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/cnnbench)
install(TARGETS cnnbench_shared EXPORT cnnbench)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/cnnbench TYPE INCLUDE)
install(EXPORT cnnbench NAMESPACE cnnbench:: FILE cnnbenchConfig.cmake DESTINATION ${package})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/cnnbenchConfigVersion.cmake DESTINATION ${package})
