#include "engines/tensorflow/c_api.h"

#include <dlfcn.h>
#include <elf.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/module.h"
#include "base/text.h"

namespace cnnbench::engines::tensorflow {
namespace {

namespace fs = std::filesystem;

std::optional<CApi> loaded_api;

[[noreturn]] void refuse_library(const fs::path& path, std::string_view cause) {
  throw RunError(formatted(
      "cannot use '{}' as libtensorflow: {}. Name a libtensorflow.so of TensorFlow 2, or its folder, in "
      "--libtensorflow or CNNBENCH_LIBTENSORFLOW. Without either, ./cnnbench in a checkout installs "
      "conda-forge's, as does `conda install -c conda-forge libtensorflow`.",
      path.string(), cause));
}

// The loader maps a file without looking at its size, and one that was cut short then raises SIGBUS.
bool is_cut_short(const fs::path& file) {
  Elf64_Ehdr header{};
  std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(&header), sizeof(header));
  std::error_code ignored;
  return std::string_view(reinterpret_cast<const char*>(header.e_ident), SELFMAG) == ELFMAG &&
         header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_shoff > fs::file_size(file, ignored);
}

// A folder may be a prefix, a folder of libraries, or that of the Python package, whose C API is in the last.
fs::path library_in(const fs::path& folder) {
  std::error_code ignored;
  for (const char* name : {"libtensorflow.so.2", "libtensorflow.so", "libtensorflow_cc.so.2"}) {
    for (const fs::path& candidate : {folder / name, folder / "lib" / name}) {
      if (fs::exists(candidate, ignored)) {
        return candidate;
      }
    }
  }
  refuse_library(folder, "the folder holds no libtensorflow.so or libtensorflow_cc.so.2");
}

fs::path library_to_open(const fs::path& given) {
  std::error_code error;
  if (given.empty()) {
    if (fs::path bundled = bundled_file("tensorflow", "lib/libtensorflow.so.2"); !bundled.empty()) {
      return bundled;
    }
    // A bare name is left to the loader's search.
    return fs::exists(CNNBENCH_LIBTENSORFLOW, error) ? CNNBENCH_LIBTENSORFLOW : "libtensorflow.so.2";
  }
  const fs::path file = fs::is_directory(given, error) ? library_in(given) : given;
  if (!fs::is_regular_file(file, error)) {
    refuse_library(file, error ? error.message() : "it is no ordinary file");
  }
  if (is_cut_short(file)) {
    refuse_library(file, "the file is cut short");
  }
  return fs::canonical(file);  // it looks for its own libraries beside the path that it is opened by
}

CApi open_library(const fs::path& path) {
  // Local, to keep its protobuf and abseil away from any library that is loaded later.
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    refuse_library(path, dlerror());
  }
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    if (function == nullptr) {
      refuse_library(path, formatted("it has no function {}", name));
    }
  };
  CApi api{.path = path.string()};
  find(api.version, "TF_Version");
  find(api.get_registered_kernels_for_op, "TF_GetRegisteredKernelsForOp");
  find(api.new_status, "TF_NewStatus");
  find(api.delete_status, "TF_DeleteStatus");
  find(api.get_code, "TF_GetCode");
  find(api.message, "TF_Message");
  find(api.new_buffer, "TF_NewBuffer");
  find(api.delete_buffer, "TF_DeleteBuffer");
  find(api.allocate_tensor, "TF_AllocateTensor");
  find(api.delete_tensor, "TF_DeleteTensor");
  find(api.tensor_data, "TF_TensorData");
  find(api.tensor_byte_size, "TF_TensorByteSize");
  find(api.string_get_data_pointer, "TF_StringGetDataPointer");
  find(api.string_get_size, "TF_StringGetSize");
  find(api.new_graph, "TF_NewGraph");
  find(api.delete_graph, "TF_DeleteGraph");
  find(api.graph_to_graph_def, "TF_GraphToGraphDef");
  find(api.new_operation, "TF_NewOperation");
  find(api.set_device, "TF_SetDevice");
  find(api.add_input, "TF_AddInput");
  find(api.add_input_list, "TF_AddInputList");
  find(api.add_control_input, "TF_AddControlInput");
  find(api.set_attr_value_proto, "TF_SetAttrValueProto");
  find(api.finish_operation, "TF_FinishOperation");
  find(api.new_session_options, "TF_NewSessionOptions");
  find(api.delete_session_options, "TF_DeleteSessionOptions");
  find(api.set_config, "TF_SetConfig");
  find(api.new_session, "TF_NewSession");
  find(api.delete_session, "TF_DeleteSession");
  find(api.session_run, "TF_SessionRun");
  find(api.session_list_devices, "TF_SessionListDevices");
  find(api.delete_device_list, "TF_DeleteDeviceList");
  find(api.device_list_count, "TF_DeviceListCount");
  find(api.device_list_name, "TF_DeviceListName");
  find(api.device_list_memory_bytes, "TF_DeviceListMemoryBytes");
  return api;
}

}  // namespace

void load_c_api(const EngineConfig& config) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (loaded_api) {
    return;
  }
  // By default all sessions share the threads of the first, and each replica has a session. Only those shared
  // threads can be tied to a NUMA node.
  if (!config.tensorflow.numa_affinity) {
    setenv("TF_OVERRIDE_GLOBAL_THREADPOOL", "1", /*replace=*/0);
  }
  for (const auto& [name, value] : config.tensorflow.environment) {
    setenv(name.c_str(), value.c_str(), /*replace=*/1);
  }
  loaded_api = open_library(library_to_open(config.library));
}

const CApi& c_api() { return loaded_api.value(); }

}  // namespace cnnbench::engines::tensorflow
