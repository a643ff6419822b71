#include "graph/op.h"

#include "graph/autodiff.h"
#include "graph/graph.h"

namespace cnnbench::graph {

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
  return std::visit(
      [&](const auto& kind) -> Types {
        if constexpr (requires { kind.infer(inputs); }) {
          return kind.infer(inputs);
        } else {
          Graph scratch;
          for (const TensorType& input : inputs) {
            scratch.add_input(input);
          }
          return scratch.types(scratch.add_expansion(op, scratch.inputs()));
        }
      },
      op);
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

bool has_gradient_rule(const Op& op) {
  return std::visit([](const auto& kind) { return requires(Backward backward) { kind.gradient(backward); }; },
                    op);
}

bool has_expansion(const Op& op) {
  return std::visit([]<typename Kind>(const Kind& /*kind*/) { return Composite<Kind>; }, op);
}

const Traits& op_traits(const Op& op) {
  return *std::visit([]<typename Kind>(const Kind& /*kind*/) { return &Kind::kTraits; }, op);
}

}  // namespace cnnbench::graph
