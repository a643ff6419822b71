# Installs BUILD, and builds and runs EXAMPLE against that as a user would.

cmake_minimum_required(VERSION 3.25)

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE errors RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN} failed (${status}):\n${output}${errors}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(expect text pattern)
  if(NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "'${pattern}' does not match:\n${text}")
  endif()
endfunction()

set(prefix "${SCRATCH}/moved here")
file(REMOVE_RECURSE "${SCRATCH}")
run(${CMAKE_COMMAND} --install "${BUILD}" --prefix "${SCRATCH}/installed" --component core)
file(RENAME "${SCRATCH}/installed" "${prefix}")

file(GLOB_RECURSE headers RELATIVE "${prefix}" "${prefix}/*.h")
expect("${headers}" "^include/cnnbench/cnnbench.h;include/cnnbench/detail.h;include/cnnbench/entries.h$")
file(GLOB_RECURSE package_files "${prefix}/cnnbenchConfig*.cmake")
expect("${package_files}" "cnnbenchConfig.cmake")
foreach(file IN LISTS package_files)
  file(STRINGS "${file}" leaks REGEX "INTERFACE_LINK_LIBRARIES|find_dependency|/src")
  expect("${leaks}" "^$")
endforeach()

run(${CMAKE_COMMAND} -S "${EXAMPLE}" -B "${SCRATCH}/build" -G "${GENERATOR}" "-DCMAKE_MAKE_PROGRAM=${MAKE}"
  "-DCMAKE_CXX_COMPILER=${COMPILER}" "-DCMAKE_CXX_FLAGS=${FLAGS} -Wall -Wextra -Werror" "-DCMAKE_PREFIX_PATH=${prefix}")
run(${CMAKE_COMMAND} --build "${SCRATCH}/build")
run("${SCRATCH}/build/own_model" --device=cpu --kernel_choice=fixed --num_intra_threads=1 --batch_size=2
  --num_warmup_batches=1 --num_batches=2 "--json=${SCRATCH}/result.json")
expect("${output}" "Model: +own_model\n.*\ntotal images/sec: [0-9.]+\n-+\nAn image takes [0-9.]+ ms.\n$")
file(READ "${SCRATCH}/result.json" result)
string(JSON steps LENGTH "${result}" steps seconds)
expect("${steps}" "^2$")
file(REMOVE_RECURSE "${SCRATCH}")
