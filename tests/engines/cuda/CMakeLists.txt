add_library(cuda_stand_in STATIC stand_in/calls.cpp stand_in/device.cpp)
target_link_libraries(cuda_stand_in PUBLIC cnnbench_cuda)
add_library(cuda_checks STATIC aligned_cases.cpp checks.cpp link_check.cpp ../cases.cpp ../generic_cases.cpp
  ../window_cases.cpp ../harness.cpp)
target_link_libraries(cuda_checks PUBLIC cnnbench_training)
add_executable(gpu_check gpu_check.cpp)
target_link_libraries(gpu_check PRIVATE cuda_checks)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# A copy of the program in this folder finds "GPUs", if the folder is on LD_LIBRARY_PATH.
set(machine ${CMAKE_CURRENT_BINARY_DIR}/machine)
add_library(stand_in_module MODULE stand_in/module.cpp)
target_link_libraries(stand_in_module PRIVATE cuda_stand_in)
set_target_properties(stand_in_module PROPERTIES PREFIX "" OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY ${machine}/modules)
add_library(stand_in_driver MODULE stand_in/driver.cpp)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${machine})
add_custom_command(OUTPUT ${machine}/cnnbench
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:cnnbench> $<TARGET_FILE:gpu_check> ${machine}
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 ${machine}/libnvidia-ml.so.1
  DEPENDS cnnbench gpu_check stand_in_driver)
add_custom_target(stand_in_machine ALL DEPENDS ${machine}/cnnbench stand_in_module)

add_executable(cuda_test engine_test.cpp lowering_test.cpp program_test.cpp)
target_link_libraries(cuda_test PRIVATE cuda_checks cuda_stand_in cnnbench_measure GTest::gmock_main)
target_compile_definitions(cuda_test PRIVATE "STAND_IN_MACHINE=\"${machine}\"")
if(TARGET cnnbench_cuda_descriptors)
  target_sources(cuda_test PRIVATE descriptors_test.cpp)
  target_link_libraries(cuda_test PRIVATE cnnbench_cuda_descriptors)
else()
  cnnbench_skip_tests(Descriptors.All "it needs the cuda module, and so a CUDA toolkit with cuDNN")
endif()
gtest_discover_tests(cuda_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT ${CNNBENCH_TEST_SECONDS})

foreach(target cuda_stand_in cuda_checks gpu_check stand_in_module stand_in_driver cuda_test)
  cnnbench_set_options(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
endforeach()
# Only these go over whole tensors.
set_source_files_properties(stand_in/calls.cpp checks.cpp ../harness.cpp PROPERTIES COMPILE_OPTIONS -O2)
