#include "graph/op.h"

namespace cnnbench {

std::string_view op_name(const Op& op) {
  return std::visit(
      []<typename Kind>(const Kind& kind) -> std::string_view {
        if constexpr (requires { kind.name(); }) {
          return kind.name();
        } else {
          return Kind::kName;
        }
      },
      op);
}

Types infer_outputs(const Op& op, const Types& inputs) {
  return std::visit([&](const auto& kind) { return kind.infer(inputs); }, op);
}

double op_flops(const Op& op, const Types& inputs) {
  return std::visit(
      [&](const auto& kind) {
        if constexpr (requires { kind.flops(inputs); }) {
          return kind.flops(inputs);
        } else {
          return 0.0;
        }
      },
      op);
}

const Traits& op_traits(const Op& op) {
  return *std::visit([]<typename Kind>(const Kind& /*kind*/) { return &Kind::kTraits; }, op);
}

}  // namespace cnnbench
