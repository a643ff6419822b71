if(NOT "grpc" IN_LIST CNNBENCH_MODULES)
  return()
endif()
set(CNNBENCH_GRPC_PREFIX "" CACHE PATH "Where gRPC and the libraries that it needs are, if CMake does not find them")
list(APPEND CMAKE_PREFIX_PATH ${CNNBENCH_GRPC_PREFIX})
if(CNNBENCH_GRPC_PREFIX AND NOT OPENSSL_ROOT_DIR)
  # gRPC's own OpenSSL, although the compiler's prefix may have one too, which the cache may name.
  set(OPENSSL_ROOT_DIR ${CNNBENCH_GRPC_PREFIX})
  foreach(entry IN ITEMS OPENSSL_INCLUDE_DIR OPENSSL_CRYPTO_LIBRARY OPENSSL_SSL_LIBRARY)
    unset(${entry} CACHE)
  endforeach()
endif()
find_package(gRPC CONFIG QUIET)
find_package(OpenSSL 1.1.1 QUIET)
if(NOT gRPC_FOUND OR NOT OPENSSL_FOUND)
  message(STATUS "No gRPC with OpenSSL was found, so --worker_hosts will not work")
  return()
endif()

cnnbench_module(grpc SOURCES grpc_carrier.cpp job_certificate.cpp USES cnnbench_cluster gRPC::grpc++ OpenSSL::Crypto)
# The work is done inside gRPC and memcpy, and its headers take long to optimize.
target_compile_options(cnnbench_grpc_module PRIVATE -O0)
# Without it, as in a debug build, Abseil's headers call a function that its released library lacks.
target_compile_definitions(cnnbench_grpc_module PRIVATE NDEBUG)
