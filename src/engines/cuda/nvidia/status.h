#pragma once

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <string_view>
#include <type_traits>

namespace cnnbench::engines::cuda {

// Each throws a RunError unless the call has succeeded. `what` reads on after "failed to ".
void require(cudaError_t status, std::string_view what);
void require(cudnnStatus_t status, std::string_view what);
void require(cublasStatus_t status, std::string_view what);

template <auto kDestroy>
struct Destroyer {
  template <typename Object>
  void operator()(Object* object) const {
    kDestroy(object);
  }
};

// Owns one of the libraries' handles, which are all pointers.
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

// Of a function whose first parameter receives the handle.
template <typename Owner, typename Create, typename... Arguments>
Owner create(std::string_view what, Create function, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  require(function(&handle, arguments...), what);
  return Owner(handle);
}

}  // namespace cnnbench::engines::cuda
