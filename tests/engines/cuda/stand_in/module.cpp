// The stand-in as the cuda module, so that tests can run the whole program on "GPUs".

#include "base/module.h"

#include "engines/cuda/cuda_engine.h"
#include "engines/cuda/stand_in/stand_in.h"
#include "engines/registry.h"

CNNBENCH_MODULE_ENTRY const void* cnnbench_module() {
  static constexpr cnnbench::engines::EngineModule kModule = {
      .libraries =
          [](const cnnbench::engines::EngineConfig& /*config*/) {
            return std::vector<cnnbench::engines::LibraryVersion>{{"cuDNN", "0.0"}};
          },
      .make =
          [](const cnnbench::engines::EngineConfig& config, cnnbench::ThreadPool& pool) {
            return cnnbench::engines::cuda::make_cuda_engine(cnnbench::engines::cuda::make_stand_in(), config,
                                                             pool);
          }};
  return &kModule;
}
