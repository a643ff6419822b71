#include "engines/host/host_engine.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "base/arithmetic.h"
#include "base/floats.h"
#include "base/sanitizers.h"
#include "base/text.h"
#include "graph/node_facts.h"

namespace cnnbench::engines {
namespace {

// Variables lie elsewhere, and are left out.
std::vector<Range> places_in_arena(const HostPlan& plan, const std::vector<Value>& values) {
  std::vector<Range> places;
  for (const Value value : values) {
    if (const std::optional<int64_t>& offset = plan.memory.values[value.id]) {
      const Value whole = plan.graph.storage(value).whole.value_or(value);
      places.push_back({.begin = *offset, .end = *offset + plan.graph.stored_bytes(whole)});
    }
  }
  return places;
}

std::vector<Range> places_of_node(const HostPlan& plan, size_t index) {
  const Node& node = plan.graph.nodes()[index];
  const Kernel& kernel = plan.kernels[index];
  std::vector<Value> values = node.reads();
  values.insert(values.end(), node.outputs.begin(), node.outputs.end());
  std::vector<Range> places = places_in_arena(plan, values);
  const int64_t scratch = plan.memory.scratch[index];
  const int64_t packed = plan.packed_offset(index);
  places.push_back({.begin = scratch, .end = scratch + kernel.scratch_bytes});
  places.push_back({.begin = packed, .end = packed + kernel.packed_bytes});
  return places;
}

// `holes` are sorted by their beginnings.
std::vector<Range> parts_outside(Range place, const std::vector<Range>& holes) {
  std::vector<Range> parts;
  for (const Range hole : holes) {
    if (hole.begin < place.end && hole.end > place.begin) {
      parts.push_back({.begin = place.begin, .end = hole.begin});
      place.begin = hole.end;
    }
  }
  parts.push_back(place);
  std::erase_if(parts, [](Range part) { return part.size() <= 0; });
  return parts;
}

Operands bind_values(const Graph& graph, const Node& node, const std::vector<std::byte*>& addresses) {
  const auto rows_of = [&](std::optional<Value> value) {
    if (!value) {
      return Rows();
    }
    const Storage& storage = graph.storage(*value);
    const Shape& whole = graph.shape(storage.reshaped ? *value : storage.whole.value_or(*value));
    return Rows{.data = addresses[value->id],
                .pitch = whole.rank() == 0 ? 1 : whole.channels(),
                .bf16 = storage.element == ElementType::kBfloat16}
        .from(0, storage.first_channel);
  };
  Operands operands{.epilogue = {.scale = rows_of(node.epilogue.scale).as<float>(),
                                 .shift = rows_of(node.epilogue.shift).as<float>(),
                                 .addend = rows_of(node.epilogue.addend),
                                 .relu = node.epilogue.relu(),
                                 .function = node.epilogue.function()}};
  std::ranges::transform(node.inputs, std::back_inserter(operands.inputs), rows_of);
  std::ranges::transform(node.outputs, std::back_inserter(operands.outputs), rows_of);
  return operands;
}

// A program that never changes its weights need not pack them in every step. But keeping them packed takes
// more memory than the weights themselves, so as many are packed anew as cost about 2% of the step.
std::vector<bool> choose_packed_once(const Graph& graph, const std::vector<Kernel>& kernels) {
  constexpr double kFlopsPerRepackedByte = 1200;
  std::vector<bool> once(kernels.size());
  if (!graph.is_frozen()) {
    return once;
  }
  double flops = 0;
  std::vector<size_t> candidates;
  for (size_t index = 0; index < kernels.size(); ++index) {
    const Node& node = graph.nodes()[index];
    flops += op_flops(node.op, graph.types(node.inputs));
    if (kernels[index].pack && std::ranges::count(graph.variables(), node.inputs[1], &Variable::value) > 0) {
      once[index] = true;
      candidates.push_back(index);
    } else if (const auto* end_of_loop = std::get_if<PutExamples>(&node.op)) {
      flops *= static_cast<double>(end_of_loop->parts);
      candidates.clear();  // they would be packed in each turn
    }
  }
  // The largest that is packed anew still needs its room.
  std::ranges::stable_sort(candidates, {}, [&](size_t index) { return kernels[index].packed_bytes; });
  for (const size_t index : candidates) {
    flops -= kFlopsPerRepackedByte * static_cast<double>(kernels[index].packed_bytes);
    once[index] = flops < 0;
  }
  return once;
}

}  // namespace

TensorFence::TensorFence(const HostPlan& plan, const std::byte* arena) : arena_(arena, plan.memory.bytes) {
  if (!kAddressSanitizer) {
    return;
  }
  const Graph& graph = plan.graph;
  std::vector<Value> shared = gradients_of_updates(graph);
  shared.insert(shared.end(), graph.inputs().begin(), graph.inputs().end());
  shared.insert(shared.end(), graph.outputs().begin(), graph.outputs().end());
  std::vector<Range> always_open = places_in_arena(plan, shared);
  std::ranges::sort(always_open, {}, &Range::begin);
  poison(arena_);
  for (const Range place : always_open) {
    unpoison(arena_.subspan(place.begin, place.size()));
  }

  owned_.resize(graph.nodes().size());
  for (size_t index = 0; index < owned_.size(); ++index) {
    const Partners& partners = plan.kernels[index].partners;
    for (size_t partner = index - partners.earlier; partner <= index + partners.later; ++partner) {
      for (const Range place : places_of_node(plan, partner)) {
        for (const Range part : parts_outside(place, always_open)) {
          owned_[index].push_back(arena_.subspan(part.begin, part.size()));
        }
      }
    }
  }
}

TensorFence::~TensorFence() { unpoison(arena_); }

void TensorFence::open_only(size_t node) {
  if (kAddressSanitizer) {
    std::ranges::for_each(std::exchange(open_, owned_[node]), poison);
    std::ranges::for_each(open_, unpoison);
  }
}

HostPlan::HostPlan(Graph optimized, std::vector<Kernel> node_kernels, Reuse reuse,
                   std::vector<std::vector<Kernel>> of_other_streams)
    : graph(std::move(optimized)),
      kernels(std::move(node_kernels)),
      packed_once(choose_packed_once(graph, kernels)),
      other_streams(std::move(of_other_streams)) {
  std::vector<NodeMemory> needs;
  for (size_t index = 0; index < kernels.size(); ++index) {
    const Kernel& kernel = kernels[index];
    const bool once = packed_once[index];
    needs.push_back(
        {.scratch_bytes = round_up(kernel.scratch_bytes, kTensorAlignment) + (once ? 0 : kernel.packed_bytes),
         .kept_bytes = once ? kernel.packed_bytes : 0,
         .overwrites = kernel.overwrites,
         .partners = kernel.partners});
  }
  memory = plan_memory(graph, needs, reuse, static_cast<int>(other_streams.size()) + 1);
}

int64_t HostPlan::packed_offset(size_t node) const {
  return packed_once[node] ? memory.kept[node]
                           : memory.scratch[node] + round_up(kernels[node].scratch_bytes, kTensorAlignment);
}

HostProgram::HostProgram(HostPlan plan, VariableTable& variables, ThreadPool& pool)
    : variables_(variables),
      pool_(pool),
      arena_(plan.memory.bytes),
      fence_(plan, arena_.data()),
      ports_(plan.graph.value_count()),
      loop_(looped_nodes(plan.graph)) {
  const Graph& graph = plan.graph;
  const auto zeros = std::make_shared<Arena>(variables.bytes_to_add(graph));
  variables.add(graph, {zeros, zeros->data()});

  std::vector<std::byte*> addresses;
  addresses.reserve(plan.memory.values.size());
  for (const std::optional<int64_t>& offset : plan.memory.values) {
    addresses.push_back(offset ? arena_.data() + *offset : nullptr);
  }
  const auto open_port = [&](Value value) {
    ports_[value.id].address = addresses[value.id];
    ports_[value.id].bytes = graph.type(value).bytes();
  };
  for (const Variable& variable : graph.variables()) {
    addresses[variable.value.id] = variables.address(variable.name);
    open_port(variable.value);
    ports_[variable.value.id].is_variable = true;
  }
  const std::vector<Value> gradients = gradients_of_updates(graph);
  std::ranges::for_each(graph.inputs(), open_port);
  std::ranges::for_each(graph.outputs(), open_port);
  std::ranges::for_each(gradients, open_port);

  const std::vector<std::string> layers = layer_names(graph);
  for (size_t index = 0; index < graph.nodes().size(); ++index) {
    const Node& node = graph.nodes()[index];
    std::byte* const packed = arena_.data() + plan.packed_offset(index);  // before its kernel is moved
    Call call{.node = index,
              .kernel = std::move(plan.kernels[index]),
              .operands = bind_values(graph, node, addresses),
              .packed_once = plan.packed_once[index],
              .writes_variables = writes_variables(node.op),
              .name = fused_name(node),
              .shapes = main_shapes(graph, node),
              .phase = node.phase,
              .window = window_of(node.op),
              .layer = layers[index],
              .flops = op_flops(node.op, graph.types(node.inputs)),
              .bytes = bytes_touched(graph, node)};
    if (const auto* end_of_loop = std::get_if<PutExamples>(&node.op)) {
      parts_ = end_of_loop->parts;
    }
    call.operands.part = &part_;
    call.operands.scratch = arena_.data() + plan.memory.scratch[index];
    call.operands.packed = packed;
    for (const Value written : node.is<Accumulate>() ? std::vector{node.inputs[0]} : node.outputs) {
      if (std::ranges::count(gradients, written) > 0) {
        call.finished_gradients.push_back(written);
      }
    }
    (node.phase == Phase::kApply ? apply_calls_ : gradient_calls_).push_back(std::move(call));
  }
  for (size_t index = 0; index < gradient_calls_.size(); ++index) {
    Call& call = gradient_calls_[index];
    call.operands.earlier_partner = &gradient_calls_[index - call.kernel.partners.earlier].operands;
    call.operands.later_partner = &gradient_calls_[index + call.kernel.partners.later].operands;
  }
  add_streams(plan);
}

void HostProgram::add_streams(HostPlan& plan) {
  streams_.resize(plan.other_streams.empty() ? 0 : plan.other_streams.size() + 1);
  const Range own = plan.memory.stream;
  for (int64_t index = 0; index < std::ssize(streams_); ++index) {
    const auto move = [&](std::byte*& address) {
      const bool is_own = address >= arena_.data() + own.begin && address < arena_.data() + own.end;
      address += is_own ? index * own.size() : 0;
    };
    Stream& stream = streams_[index];
    stream.calls.assign(gradient_calls_.begin() + loop_.begin, gradient_calls_.begin() + loop_.end);
    for (Call& call : stream.calls) {
      if (index > 0) {
        call.kernel = std::move(plan.other_streams[index - 1][call.node - loop_.begin]);
      }
      Operands& operands = call.operands;
      std::ranges::for_each(operands.inputs, move, &Rows::data);
      std::ranges::for_each(operands.outputs, move, &Rows::data);
      move(operands.epilogue.addend.data);
      move(operands.scratch);
      move(operands.packed);
      operands.part = &stream.part;
    }
  }
}

const HostProgram::Port& HostProgram::port(Value value, size_t bytes) const {
  const Port& found = ports_.at(value.id);
  if (found.address == nullptr) {
    throw std::invalid_argument("only inputs, outputs, variables and gradients can be read or written");
  }
  if (found.bytes != bytes) {
    throw std::invalid_argument(formatted("a tensor of {} bytes met a buffer of {}", found.bytes, bytes));
  }
  return found;
}

void HostProgram::copy(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr int64_t kBytesPerTask = 1 << 20;
  pool_.run_ranges(static_cast<int64_t>(bytes), kBytesPerTask,
                   [&](Range part) { std::memcpy(to + part.begin, from + part.begin, part.size()); });
}

void HostProgram::write(Value value, std::span<const std::byte> bytes) {
  const Port& to = port(value, bytes.size());
  copy(to.address, bytes.data(), bytes.size());
  if (to.is_variable) {
    variables_.note_change();
  }
}

void HostProgram::read(Value value, std::span<std::byte> bytes) {
  copy(bytes.data(), port(value, bytes.size()).address, bytes.size());
}

std::span<float> HostProgram::in_host_memory(Value value) {
  const Port& found = ports_.at(value.id);
  return {reinterpret_cast<float*>(found.address), found.bytes / sizeof(float)};
}

void HostProgram::run(const Call& call, bool repack) {
  fence_.open_only(call.node);
  const FlushDenormals flush;  // for work too small to go through the pool
  const Clock::time_point start = observer_ ? Clock::now() : Clock::time_point();
  if (call.kernel.pack && (repack || !call.packed_once)) {
    call.kernel.pack(call.operands);
  }
  call.kernel.run(call.operands);
  if (call.writes_variables) {
    variables_.note_change();
  }
  if (observer_) {
    report(call, start, Clock::now());
  }
}

void HostProgram::report(const Call& call, Clock::time_point start, Clock::time_point end) const {
  observer_({.name = call.name,
             .shapes = call.shapes,
             .phase = phase_name(call.phase),
             .window = call.window,
             .flops = call.flops,
             .skipped_flops = call.kernel.skipped_flops,
             .bytes = call.bytes,
             .start = start,
             .end = end,
             .layer = call.layer});
}

void HostProgram::run_streams(bool repack) {
  const std::vector<Call>& calls = streams_[0].calls;
  Clock::time_point start = Clock::now();
  pool_.run(repack ? std::ssize(calls) : 0, [&](int64_t index, int thread) {
    if (const Call& call = streams_[thread].calls[index]; call.packed_once) {
      call.kernel.pack(call.operands);
    }
  });
  std::vector<Clock::duration> spent(observer_ ? parts_ * calls.size() : 0);
  pool_.run(parts_, [&](int64_t part, int thread) {
    streams_[thread].part = part;
    for (size_t index = 0; index < calls.size(); ++index) {
      const Call& call = streams_[thread].calls[index];
      const Clock::time_point begun = observer_ ? Clock::now() : Clock::time_point();
      if (call.kernel.pack && !call.packed_once) {
        call.kernel.pack(call.operands);
      }
      call.kernel.run(call.operands);
      if (observer_) {
        spent[part * calls.size() + index] = Clock::now() - begun;
      }
    }
  });
  // An observer adds times up, so it sees the calls one after another, each with its share of the loop's
  // time.
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  const Clock::duration total = std::reduce(spent.begin(), spent.end());
  for (size_t index = 0; index < spent.size(); ++index) {
    const Clock::time_point end =
        start + std::chrono::duration_cast<Clock::duration>(spent[index] * (elapsed / total));
    report(calls[index % calls.size()], start, end);
    start = end;
  }
}

void HostProgram::run_gradients(const GradientReady& on_ready) {
  const bool stale = std::exchange(packed_version_, variables_.version()) != variables_.version();
  const std::span<const Call> calls = gradient_calls_;
  for (const Call& call : calls.first(loop_.begin)) {
    run(call, stale);
  }
  if (!streams_.empty()) {
    run_streams(stale);
  }
  for (part_ = 0; streams_.empty() && part_ < parts_; ++part_) {
    for (const Call& call : calls.subspan(loop_.begin, loop_.size())) {
      run(call, stale && part_ == 0);
    }
  }
  for (const Call& call : calls.subspan(loop_.end)) {
    run(call, stale);
    if (on_ready) {
      std::ranges::for_each(call.finished_gradients, std::cref(on_ready));
    }
  }
}

void HostProgram::run_apply() {
  for (const Call& call : apply_calls_) {
    run(call, true);
  }
}

// The address sanitizer's fence is open to one kernel at a time.
bool HostEngine::runs_streams(const Graph& graph) const {
  const Range loop = looped_nodes(graph);
  if (loop.size() == 0) {
    return false;
  }
  const int64_t parts = std::get<PutExamples>(graph.nodes()[loop.end - 1].op).parts;
  const int64_t threads = pool_.threads();
  const bool keeps_threads_busy = parts * 100 >= round_up(parts, threads) * 90;
  return threads > 1 && keeps_threads_busy && reuse_ != Reuse::kNever && !kAddressSanitizer;
}

HostPlan HostEngine::plan(Graph graph) const {
  optimize(graph);
  graph.verify();
  const Range loop = looped_nodes(graph);
  const bool streams = runs_streams(graph);
  while (streams && std::ssize(stream_pools_) < pool_.threads()) {
    stream_pools_.emplace_back(1);
  }
  std::vector<Kernel> kernels;
  std::vector<std::vector<Kernel>> others(streams ? pool_.threads() - 1 : 0);
  for (const Node& node : graph.nodes()) {
    const bool is_streamed = streams && std::ssize(kernels) >= loop.begin && std::ssize(kernels) < loop.end;
    kernels.push_back(
        make_kernel({.graph = graph, .node = node, .pool = is_streamed ? stream_pools_[0] : pool_}));
    for (size_t index = 0; is_streamed && index < others.size(); ++index) {
      others[index].push_back(make_kernel({.graph = graph, .node = node, .pool = stream_pools_[index + 1]}));
    }
  }
  return {std::move(graph), std::move(kernels), reuse_, std::move(others)};
}

int64_t HostEngine::bytes_needed(const Graph& graph) const {
  return plan(graph).memory.bytes + variables_.bytes_to_add(graph);
}

std::unique_ptr<Program> HostEngine::compile(const CompileRequest& request) {
  return request.with_weights(std::make_unique<HostProgram>(plan(request.graph), variables_, pool_));
}

}  // namespace cnnbench::engines
