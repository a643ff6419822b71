#include "engines/tensorflow/run_metadata.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>

#include "engines/tensorflow/lowering.h"
#include "formats/protobuf.h"
#include "graph/node_facts.h"

// The field numbers are those of config.proto and step_stats.proto.

namespace cnnbench::engines::tensorflow {
namespace {

using SteadyClock = std::chrono::steady_clock;

struct OpRecord {
  std::string_view name;
  std::string_view type;
  std::chrono::microseconds start{};  // since 1970
  std::chrono::microseconds duration{};
  std::optional<size_t> node;  // whose work it is
};

OpRecord read_op_record(std::string_view node_stats) {
  OpRecord record;
  for (formats::WireReader reader(node_stats);
       const std::optional<formats::WireField> field = reader.next_field();) {
    const auto microseconds = [&] {
      return std::chrono::microseconds(formats::WireReader(field->payload).read_varint());
    };
    if (field->number == /*node_name*/ 1) {
      record.name = field->payload;
    } else if (field->number == /*all_start_micros*/ 2) {
      record.start = microseconds();
    } else if (field->number == /*all_end_rel_micros*/ 5) {
      record.duration = microseconds();
    } else if (const size_t equals = field->payload.find(" = ");
               field->number == /*timeline_label*/ 8 && equals != std::string_view::npos) {
      record.type = field->payload.substr(equals + 3);  // "NAME = TYPE(INPUTS)"
      record.type = record.type.substr(0, record.type.find('('));
    }
  }
  if (record.type.empty()) {  // a GPU's kernels are named "NAME:TYPE"
    record.type = record.name.substr(record.name.find(':') + 1);
  }
  return record;
}

// On a GPU, the device's own records time only the launches.
std::vector<OpRecord> read_op_records(std::string_view metadata, bool on_gpu) {
  std::vector<OpRecord> records;
  formats::WireReader devices(formats::WireReader(metadata).next_bytes_field(/*step_stats*/ 1).value_or(""));
  while (const std::optional<std::string_view> device = devices.next_bytes_field(/*dev_stats*/ 1)) {
    if (on_gpu &&
        !formats::WireReader(*device).next_bytes_field(/*device*/ 1).value_or("").ends_with("/stream:all")) {
      continue;
    }
    for (formats::WireReader ops(*device); const auto op = ops.next_bytes_field(/*node_stats*/ 2);) {
      records.push_back(read_op_record(*op));
    }
  }
  std::ranges::stable_sort(records, {}, &OpRecord::start);
  return records;
}

bool multiplies(const OpRecord& record) {
  return record.type.find("Conv") != std::string_view::npos ||
         record.type.find("MatMul") != std::string_view::npos;
}

// A fused op has the name of its last part, as of the ReLU after a convolution. Its work is the first part's.
size_t first_of_fused(const Graph& graph, size_t last) {
  const std::vector<Node>& nodes = graph.nodes();
  for (size_t index = last + 1; index-- > 0;) {
    if (op_flops(nodes[index].op, graph.types(nodes[index].inputs)) > 0) {
      return index;
    }
  }
  return last;
}

void find_nodes(const Graph& graph, std::vector<OpRecord>& records) {
  std::map<std::string, size_t, std::less<>> scopes;
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    scopes[node_scope(graph, index)] = index;
  }
  for (OpRecord& record : records) {
    const std::string_view scope = record.name.substr(0, record.name.find('/', record.name.find('/') + 1));
    if (const auto found = scopes.find(scope); found != scopes.end()) {
      record.node = multiplies(record) ? first_of_fused(graph, found->second) : found->second;
    }
  }
}

}  // namespace

std::string run_options(bool traces, bool on_gpu, bool keeps_graphs) {
  constexpr int kSoftwareTrace = 1;
  constexpr int kFullTrace = 3;
  formats::WireWriter options;
  if (traces) {
    options.add_integer(/*trace_level*/ 1, on_gpu ? kFullTrace : kSoftwareTrace);
  }
  if (keeps_graphs) {
    options.add_integer(/*output_partition_graphs*/ 5, 1);
  }
  return options.bytes();
}

std::vector<ExportedGraph> partition_graphs(std::string_view metadata) {
  std::vector<ExportedGraph> graphs;
  for (formats::WireReader reader(metadata);
       const auto graph = reader.next_bytes_field(/*partition_graphs*/ 3);) {
    const std::string_view first_node = formats::WireReader(*graph).next_bytes_field(/*node*/ 1).value_or("");
    graphs.push_back(
        {.device = std::string(formats::WireReader(first_node).next_bytes_field(/*device*/ 4).value_or("")),
         .contents = std::string(*graph)});
  }
  return graphs;
}

void report_kernels(std::string_view metadata, const Graph& graph, bool on_gpu,
                    const KernelObserver& observer) {
  const SteadyClock::time_point epoch =
      SteadyClock::now() - std::chrono::system_clock::now().time_since_epoch();
  std::vector<OpRecord> records = read_op_records(metadata, on_gpu);
  find_nodes(graph, records);
  const std::vector<std::string> layers = layer_names(graph);
  std::vector<bool> counted(graph.nodes().size());
  for (const OpRecord& record : records) {
    KernelTime kernel{.name = record.type,
                      .phase = phase_name(Phase::kForward),
                      .start = epoch + record.start,
                      .end = epoch + record.start + record.duration,
                      .layer = "TensorFlow's own"};
    std::string shapes;
    if (record.node) {
      const Node& node = graph.nodes()[*record.node];
      shapes = main_shapes(graph, node);
      kernel.shapes = shapes;
      kernel.layer = layers[*record.node];
      kernel.phase = phase_name(node.phase);
      if (multiplies(record) && !counted[*record.node]) {
        counted[*record.node] = true;
        kernel.flops = op_flops(node.op, graph.types(node.inputs));
      }
    }
    observer(kernel);
  }
}

}  // namespace cnnbench::engines::tensorflow
