if(NOT "grpc" IN_LIST CNNBENCH_MODULES)
  return()
endif()
set(CNNBENCH_GRPC_PREFIX "" CACHE PATH "Where gRPC and the libraries that it needs are, if CMake does not find them")
list(APPEND CMAKE_PREFIX_PATH ${CNNBENCH_GRPC_PREFIX})
find_package(gRPC CONFIG QUIET)
if(NOT gRPC_FOUND)
  message(STATUS "No gRPC was found, so --worker_hosts will not work")
  return()
endif()

cnnbench_module(grpc SOURCES grpc_carrier.cpp USES cnnbench_cluster gRPC::grpc++)
# The work is done inside gRPC and memcpy, and its headers take long to optimize.
target_compile_options(cnnbench_grpc_module PRIVATE -O0)
# Without it, as in a debug build, Abseil's headers call a function that its released library lacks.
target_compile_definitions(cnnbench_grpc_module PRIVATE NDEBUG)
