#include "engines/reference/reference_engine.h"

#include <utility>
#include <variant>

#include "engines/host/host_engine.h"
#include "engines/reference/ops.h"
#include "graph/passes/passes.h"

namespace cnnbench::engines::reference {
namespace {

void apply_epilogue(const Call& call, const std::optional<Activation>& activation) {
  const EpilogueData& epilogue = call.epilogue;
  const Shape& shape = call.output_shapes[0];
  const int64_t channels = shape.rank() == 0 ? 1 : shape.channels();
  for (int64_t i = 0, elements = shape.elements(); i < elements; ++i) {
    double y = call.out(0)[i];
    y *= epilogue.scale != nullptr ? epilogue.scale[i % channels] : 1;
    y += epilogue.shift != nullptr ? epilogue.shift[i % channels] : 0;
    y += epilogue.addend ? epilogue.addend.as<float>()[i] : 0;
    call.out(0)[i] = static_cast<float>(
        activation ? std::visit([&](const auto& op) { return activate(op, y); }, *activation) : y);
  }
}

class ReferenceEngine final : public HostEngine {
 public:
  explicit ReferenceEngine(ThreadPool& pool) : HostEngine(pool, Reuse::kNever) {}

  std::string description() const override { return "reference (plain loops)"; }
  std::vector<std::string> passes() const override { return {}; }
  bool supports(const Node& node) const override {
    return std::visit(
        []<typename Kind>(const Kind& /*op*/) {
          static_assert(HasKernel<Kind> || Composite<Kind>,
                        "the reference engine must run every primitive op");
          return HasKernel<Kind>;
        },
        node.op);
  }

 private:
  void optimize(Graph& graph) const override {
    graph = expand_unsupported(std::move(graph), [&](const Node& node) { return supports(node); });
  }

  // Fused nodes run too, so that passes can be tested apart from any tuned kernel.
  Kernel make_kernel(const Site& site) const override {
    Call call{.input_types = site.graph.types(site.node.inputs), .pool = &site.pool};
    for (const Value output : site.node.outputs) {
      call.output_shapes.push_back(site.graph.shape(output));
    }
    return {.run = [node = site.node, call](const Operands& operands) mutable {
      static_cast<Operands&>(call) = operands;
      std::visit(
          [&]<typename Kind>(const Kind& op) {
            if constexpr (HasKernel<Kind>) {
              run(op, call);
            }
          },
          node.op);
      if (!node.epilogue.empty()) {
        apply_epilogue(call, node.epilogue.activation);
      }
    }};
  }
};

}  // namespace

std::unique_ptr<Engine> make_engine(const EngineConfig& /*config*/, ThreadPool& pool) {
  return std::make_unique<ReferenceEngine>(pool);
}

}  // namespace cnnbench::engines::reference
