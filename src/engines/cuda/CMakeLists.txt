# All but nvidia/ is plain C++, which the tests run on any machine.
file(GLOB plain_sources CONFIGURE_DEPENDS *.cpp lowering/*.cpp)
add_library(cnnbench_cuda STATIC EXCLUDE_FROM_ALL ${plain_sources})
target_link_libraries(cnnbench_cuda PUBLIC cnnbench_engines)
cnnbench_set_options(cnnbench_cuda)
set_target_properties(cnnbench_cuda PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

if(NOT "cuda" IN_LIST CNNBENCH_MODULES)
  return()
endif()
find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  foreach(library cudnn nccl)
    find_path(CNNBENCH_${library}_HEADERS ${library}.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_ROOT}/include)
    find_library(CNNBENCH_${library}_LIBRARY ${library} HINTS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_ROOT}/lib)
  endforeach()
endif()
if(NOT (CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublasLt AND CNNBENCH_cudnn_HEADERS AND CNNBENCH_cudnn_LIBRARY
        AND CNNBENCH_nccl_HEADERS AND CNNBENCH_nccl_LIBRARY))
  message(STATUS "No cuda module: it needs a CUDA toolkit with nvcc and cuBLASLt, cuDNN 9 and NCCL")
  return()
endif()

set(CNNBENCH_CUDA_ARCHITECTURES all-major CACHE STRING "What nvcc compiles for, as its -arch takes it: all-major, sm_90")
# One file needs nvcc, and it includes none of our libraries, so CMake's CUDA language would add only its checks.
file(GLOB kernel_headers CONFIGURE_DEPENDS kernels/*.h)
add_custom_command(OUTPUT entries.o
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -std=c++20 -O3 -arch=${CNNBENCH_CUDA_ARCHITECTURES}
    -ccbin ${CMAKE_CXX_COMPILER} -allow-unsupported-compiler -Xcompiler=-fPIC,-fvisibility=hidden
    "$<$<BOOL:${CNNBENCH_WERROR}>:--Werror=all-warnings>"
    -I${PROJECT_SOURCE_DIR}/src -c ${CMAKE_CURRENT_SOURCE_DIR}/nvidia/entries.cu -o entries.o
  DEPENDS nvidia/entries.cu nvidia/entries.h ../precision.h ../vocabulary.h ../../graph/ops/formulas.h
    ../../graph/ops/functions.h ${kernel_headers}
  COMMAND_EXPAND_LISTS VERBATIM)

# What works without a GPU, so that the tests can reach it too.
add_library(cnnbench_cuda_descriptors STATIC nvidia/descriptors.cpp nvidia/status.cpp)
target_include_directories(cnnbench_cuda_descriptors SYSTEM PUBLIC ${CNNBENCH_cudnn_HEADERS} ${CNNBENCH_nccl_HEADERS})
target_link_libraries(cnnbench_cuda_descriptors PUBLIC cnnbench_cuda CUDA::cudart CUDA::cublasLt ${CNNBENCH_cudnn_LIBRARY})
cnnbench_set_options(cnnbench_cuda_descriptors)
set_target_properties(cnnbench_cuda_descriptors PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

cnnbench_module(cuda
  SOURCES nvidia/communicator.cpp nvidia/libraries.cpp nvidia/module.cpp ${CMAKE_CURRENT_BINARY_DIR}/entries.o
  USES cnnbench_cuda_descriptors ${CNNBENCH_nccl_LIBRARY})
