#include "base/tensor.h"

#include <array>
#include <utility>

namespace cnnbench::inline base {
namespace {

struct ElementFacts {
  const char* name;
  int64_t bytes;
};

const ElementFacts& facts_of(ElementType element) {
  static constexpr std::array<ElementFacts, 5> kFacts = {
      {{"float32", 4}, {"int32", 4}, {"uint8", 1}, {"bfloat16", 2}, {"float16", 2}}};
  return kFacts.at(static_cast<size_t>(element));
}

}  // namespace

int64_t element_bytes(ElementType element) { return facts_of(element).bytes; }

std::string TensorType::to_string() const { return facts_of(element).name + shape.to_string(); }

HostTensor::HostTensor(TensorType type) : type_(std::move(type)), bytes_(type_.bytes()) {}

}  // namespace cnnbench::inline base
