#pragma once

// What cnnbench.h calls in libcnnbench. Do not use it directly.
//
// Only C types cross, and no exception, so a program's compiler and standard library need not be the ones
// that built cnnbench.

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

struct CnnbenchModel;
// Byte strings by name. After an error it has "mistake" or "failure". Null means out of memory.
struct CnnbenchAnswer;

// Settings and layers are lines of a model file.
CnnbenchAnswer* cnnbench_new_model(const char* name, const char* settings, CnnbenchModel** model) noexcept;
CnnbenchAnswer* cnnbench_add_layer(CnnbenchModel* model, const char* layer, const std::int64_t* inputs,
                                   std::size_t input_count) noexcept;
CnnbenchAnswer* cnnbench_model_text(const CnnbenchModel* model) noexcept;
void cnnbench_delete_model(CnnbenchModel* model) noexcept;

// Without a text, the flags name the model. `flags` ends with a null.
CnnbenchAnswer* cnnbench_benchmark(const char* model_name, const char* model_text, const char* const* flags,
                                   const char* program, bool quiet) noexcept;

// Null if there is no such field.
const char* cnnbench_field(const CnnbenchAnswer* answer, const char* name, std::size_t* size) noexcept;
void cnnbench_delete_answer(CnnbenchAnswer* answer) noexcept;
}
#pragma GCC visibility pop
