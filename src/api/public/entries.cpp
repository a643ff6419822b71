#include <cnnbench/entries.h>
#include <dlfcn.h>

#include <functional>
#include <memory>
#include <new>

#include "api/model_draft.h"
#include "api/program_call.h"
#include "base/error.h"

struct CnnbenchModel : cnnbench::api::ModelDraft {
  using ModelDraft::ModelDraft;
};

struct CnnbenchAnswer {
  cnnbench::api::Fields fields;
};

namespace cnnbench::api {
namespace {

std::filesystem::path own_library() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&own_library), &library);
  std::error_code ignored;
  return std::filesystem::canonical(library.dli_fname, ignored);
}

// As the library is loaded, since the loader's path may start from the working directory.
const std::filesystem::path kInstalledProgram =
    (own_library().parent_path() / CNNBENCH_PROGRAM_FROM_LIBRARY).lexically_normal();

Fields fields_or_error(const std::function<Fields()>& work) {
  try {
    return work();
  } catch (const UsageError& error) {
    return {{"mistake", error.what()}};
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    return {{"failure", error.what()}};
  }
}

template <typename Work>
CnnbenchAnswer* answer_of(const Work& work) noexcept {
  try {
    return new CnnbenchAnswer{fields_or_error(work)};
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

void require_model(const CnnbenchModel* model) {
  if (model == nullptr) {
    throw UsageError("this model has been moved from. Use the one that it was moved to.");
  }
}

Fields describe_tensor(const ModelDraft& model, ModelDraft::TensorId tensor) {
  const Shape shape = model.shape(tensor);
  const bool images = shape.rank() == 4;
  return {{"tensor",
           field_of<int64_t>({tensor, images ? shape[1] : 0, images ? shape[2] : 0, shape.channels()})}};
}

}  // namespace
}  // namespace cnnbench::api

CnnbenchAnswer* cnnbench_new_model(const char* name, const char* settings, CnnbenchModel** model) noexcept {
  return cnnbench::api::answer_of([&] {
    *model = std::make_unique<CnnbenchModel>(name, settings).release();
    return cnnbench::api::describe_tensor(**model, (*model)->images());
  });
}

CnnbenchAnswer* cnnbench_add_layer(CnnbenchModel* model, const char* layer, const int64_t* inputs,
                                   size_t input_count) noexcept {
  return cnnbench::api::answer_of([&] {
    cnnbench::api::require_model(model);
    return cnnbench::api::describe_tensor(*model, model->add_layer(layer, {inputs, input_count}));
  });
}

CnnbenchAnswer* cnnbench_model_text(const CnnbenchModel* model) noexcept {
  return cnnbench::api::answer_of([&] {
    cnnbench::api::require_model(model);
    return cnnbench::api::Fields{{"text", model->text()}};
  });
}

void cnnbench_delete_model(CnnbenchModel* model) noexcept { delete model; }

CnnbenchAnswer* cnnbench_benchmark(const char* model_name, const char* model_text, const char* const* flags,
                                   const char* program, bool quiet) noexcept {
  return cnnbench::api::answer_of([&] {
    cnnbench::api::ProgramCall call{.program = *program != '\0' ? program : cnnbench::api::kInstalledProgram,
                                    .model_name = model_name != nullptr ? model_name : "",
                                    .model_text = model_text != nullptr ? model_text : "",
                                    .quiet = quiet};
    for (; *flags != nullptr; ++flags) {
      call.flags.emplace_back(*flags);
    }
    return cnnbench::api::call_program(call);
  });
}

const char* cnnbench_field(const CnnbenchAnswer* answer, const char* name, size_t* size) noexcept {
  const auto field = answer->fields.find(name);
  if (field == answer->fields.end()) {
    return nullptr;
  }
  *size = field->second.size();
  return field->second.data();
}

void cnnbench_delete_answer(CnnbenchAnswer* answer) noexcept { delete answer; }
