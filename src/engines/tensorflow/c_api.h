#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "engines/registry.h"

// The part of TensorFlow's C API that this engine calls. That API's binary form is fixed within TensorFlow 2,
// so one module drives any build of it, and needs none to be compiled.

namespace cnnbench::engines::tensorflow {

struct TF_DeviceList;
struct TF_Graph;
struct TF_Operation;
struct TF_OperationDescription;
struct TF_Session;
struct TF_SessionOptions;
struct TF_Status;
struct TF_Tensor;

struct TF_Buffer {  // NOLINT(readability-identifier-naming)
  const void* data = nullptr;
  size_t length = 0;
  void (*deallocate)(void* data, size_t length) = nullptr;
};

// TF_Output
struct Output {
  TF_Operation* operation = nullptr;
  int index = 0;
};

// TF_DataType
enum class DataType : int {  // NOLINT(performance-enum-size): as C passes it
  kFloat = 1,
  kInt32 = 3,
  kString = 7,
  kInt64 = 9,
  kBfloat16 = 14,
  kHalf = 19,
  kUint64 = 23,
};

// Each member is the function of the like name: new_status is TF_NewStatus.
struct CApi {
  std::string path;  // of the library

  const char* (*version)();
  TF_Buffer* (*get_registered_kernels_for_op)(const char*, TF_Status*);

  TF_Status* (*new_status)();
  void (*delete_status)(TF_Status*);
  int (*get_code)(const TF_Status*);
  const char* (*message)(const TF_Status*);

  TF_Buffer* (*new_buffer)();
  void (*delete_buffer)(TF_Buffer*);

  TF_Tensor* (*allocate_tensor)(DataType, const int64_t*, int, size_t);
  void (*delete_tensor)(TF_Tensor*);
  void* (*tensor_data)(const TF_Tensor*);
  size_t (*tensor_byte_size)(const TF_Tensor*);
  const char* (*string_get_data_pointer)(const void*);
  size_t (*string_get_size)(const void*);

  TF_Graph* (*new_graph)();
  void (*delete_graph)(TF_Graph*);
  void (*graph_to_graph_def)(TF_Graph*, TF_Buffer*, TF_Status*);
  TF_OperationDescription* (*new_operation)(TF_Graph*, const char*, const char*);
  void (*set_device)(TF_OperationDescription*, const char*);
  void (*add_input)(TF_OperationDescription*, Output);
  void (*add_input_list)(TF_OperationDescription*, const Output*, int);
  void (*add_control_input)(TF_OperationDescription*, TF_Operation*);
  void (*set_attr_value_proto)(TF_OperationDescription*, const char*, const void*, size_t, TF_Status*);
  TF_Operation* (*finish_operation)(TF_OperationDescription*, TF_Status*);

  TF_SessionOptions* (*new_session_options)();
  void (*delete_session_options)(TF_SessionOptions*);
  void (*set_config)(TF_SessionOptions*, const void*, size_t, TF_Status*);
  TF_Session* (*new_session)(TF_Graph*, const TF_SessionOptions*, TF_Status*);
  void (*delete_session)(TF_Session*, TF_Status*);
  void (*session_run)(TF_Session*, const TF_Buffer* options, const Output* feeds, TF_Tensor* const*, int,
                      const Output* fetches, TF_Tensor**, int, const TF_Operation* const* targets, int,
                      TF_Buffer* metadata, TF_Status*);

  TF_DeviceList* (*session_list_devices)(TF_Session*, TF_Status*);
  void (*delete_device_list)(TF_DeviceList*);
  int (*device_list_count)(const TF_DeviceList*);
  const char* (*device_list_name)(const TF_DeviceList*, int, TF_Status*);
  int64_t (*device_list_memory_bytes)(const TF_DeviceList*, int, TF_Status*);
};

// Sets the config's environment variables and opens its library. A process can hold only one, so the first
// call that succeeds decides. Throws a RunError.
void load_c_api(const EngineConfig& config);
const CApi& c_api();  // once it is loaded

}  // namespace cnnbench::engines::tensorflow
