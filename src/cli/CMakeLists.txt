cnnbench_library(cli
  SOURCES
    all_reduce_spec.cpp combinations.cpp conditions.cpp configure.cpp flag_parser.cpp flag_text.cpp
    flag_values.cpp help.cpp idle_flags.cpp input_flags.cpp legacy_flags.cpp missing_features.cpp
    mode_flags.cpp model_flags.cpp rate_flags.cpp suggestion.cpp topology.cpp word_stream.cpp
    flags/benchmark.cpp flags/checkpoints.cpp flags/devices.cpp flags/groups.cpp flags/input.cpp
    flags/legacy.cpp flags/training.cpp flags/tuning.cpp
  USES cnnbench_run)
# This code runs once, for a millisecond, and every new user waits for it to compile.
target_compile_options(cnnbench_cli PRIVATE -O0)

add_executable(cnnbench main.cpp)
target_link_libraries(cnnbench PRIVATE cnnbench_cli)
cnnbench_set_options(cnnbench)
set_target_properties(cnnbench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS cnnbench)
