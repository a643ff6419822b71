#include "engines/cuda/program.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "engines/cuda/pass_names.h"
#include "graph/node_facts.h"

namespace cnnbench::engines::cuda {

KernelTimer::KernelTimer(Device& device, const Graph& graph, KernelObserver observer)
    : device_(device), graph_(graph), observer_(std::move(observer)), layers_(layer_names(graph)) {}

void KernelTimer::mark() { events_.emplace_back(device_.make_event())->record(Stream::kCompute); }

void KernelTimer::start(std::optional<size_t> node) {
  nodes_.push_back(node);
  mark();
  if (events_.size() == 1) {  // ties the device's clock to the host's
    events_[0]->wait();
    first_event_ = std::chrono::steady_clock::now();
  }
}

void KernelTimer::report() {
  const auto events = std::exchange(events_, {});
  const auto nodes = std::exchange(nodes_, {});
  const auto time_of = [&](size_t event) {
    const std::chrono::duration<double> later(events[event]->seconds_since(*events[0]));
    return first_event_ + std::chrono::duration_cast<std::chrono::steady_clock::duration>(later);
  };
  for (size_t turn = 0; turn < nodes.size(); ++turn) {
    const auto start = time_of(2 * turn);
    const auto end = time_of(2 * turn + 1);
    if (!nodes[turn]) {
      observer_({.name = "pack_weights", .phase = "forward", .start = start, .end = end, .layer = "input"});
      continue;
    }
    const Node& node = graph_.nodes()[*nodes[turn]];
    observer_({.name = fused_name(node),
               .shapes = main_shapes(graph_, node),
               .phase = phase_name(node.phase),
               .window = window_of(node.op),
               .flops = op_flops(node.op, graph_.types(node.inputs)),
               .bytes = bytes_touched(graph_, node),
               .start = start,
               .end = end,
               .layer = layers_[*nodes[turn]]});
  }
}

CudaProgram::CudaProgram(Plan plan, const Target& target, Device& device, Transfers& transfers,
                         VariableTable& variables)
    : plan_(std::move(plan)),
      device_(device),
      transfers_(transfers),
      variables_(variables),
      records_(target.runs(kCudaGraph)),
      arena_(device.allocate(plan_.bytes())) {
  const int64_t variable_bytes = variables.bytes_to_add(graph());
  Memory zeros = device.allocate(variable_bytes);
  device.clear(zeros.get(), variable_bytes, Stream::kCompute);
  device.finish(Stream::kCompute);
  variables.add(graph(), std::move(zeros));
  schedule_ = make_schedule(plan_, target, arena_.get(),
                            [&](const Variable& variable) { return variables.address(variable.name); });
  for (const Variable& variable : graph().variables()) {
    own_variables_.insert(variable.value);
  }
  ports_ = own_variables_;
  for (const std::vector<Value>& values :
       {graph().inputs(), graph().outputs(), gradients_of_updates(graph())}) {
    ports_.insert(values.begin(), values.end());
  }

  prime_libraries();
  device.clear(arena_.get(), plan_.bytes(), Stream::kCompute);
  device.finish(Stream::kCompute);
  for (const Upload& upload : schedule_.uploads) {
    transfers.upload(upload.address, upload.bytes);
  }
  device.finish(Stream::kTransfer);

  const std::vector<Node>& nodes = graph().nodes();
  const size_t first_update = std::ranges::find(nodes, Phase::kApply, &Node::phase) - nodes.begin();
  gradients_ = make_segment(0, first_update);
  apply_ = make_segment(first_update, nodes.size());
  if (records_ && !schedule_.packing.empty()) {
    packing_ = device.capture([&] { device_.run_all(schedule_.packing); });
  }
}

// Runs each library call once, as a capture requires, and so that none loads its kernels while an all-reduce
// is under way. None of them writes a variable.
void CudaProgram::prime_libraries() {
  device_.clear(arena_.get(), plan_.bytes(), Stream::kCompute);
  for (const std::vector<Call>& calls : schedule_.calls) {
    for (const Call& call : calls) {
      if (!std::holds_alternative<Launch>(call)) {
        device_.prime(call);
      }
    }
  }
}

Segment CudaProgram::make_segment(size_t first, size_t end) {
  Segment segment{.first = first, .end = end, .done = device_.make_event()};
  const auto nodes = std::span(schedule_.calls).subspan(first, end - first);
  if (records_ && !std::ranges::all_of(nodes, &std::vector<Call>::empty)) {
    segment.recording = device_.capture([&] {
      for (const std::vector<Call>& calls : nodes) {
        device_.run_all(calls);
      }
    });
  }
  return segment;
}

std::byte* CudaProgram::address(Value value) const {
  if (!ports_.contains(value)) {
    throw std::invalid_argument("the host can reach only inputs, outputs, variables and gradients");
  }
  return schedule_.addresses[value.id];
}

std::byte* CudaProgram::port(Value value, size_t bytes) const {
  if (const int64_t size = graph().type(value).bytes(); std::cmp_not_equal(size, bytes)) {
    throw std::invalid_argument(formatted("a buffer has {} bytes, but its tensor {}", bytes, size));
  }
  return address(value);
}

void CudaProgram::write(Value value, std::span<const std::byte> bytes) {
  transfers_.upload(port(value, bytes.size()), bytes);
  if (own_variables_.contains(value)) {
    variables_.note_change();
  }
}

void CudaProgram::read(Value value, std::span<std::byte> bytes) {
  transfers_.download(bytes, port(value, bytes.size()));
}

void CudaProgram::observe(KernelObserver observer) {
  timer_.reset();
  if (observer) {
    timer_.emplace(device_, graph(), std::move(observer));
  }
}

void CudaProgram::run_timed(std::optional<size_t> node, std::span<const Call> calls) {
  const bool timed = timer_ && !calls.empty();
  if (timed) {
    timer_->start(node);
  }
  device_.run_all(calls);
  if (timed) {
    timer_->stop();
  }
}

void CudaProgram::begin_gradients() {
  transfers_.hold_back(Stream::kCompute);
  if (std::exchange(packed_version_, variables_.version()) == variables_.version()) {
    return;
  }
  if (packing_ && !timer_) {
    packing_->replay();
  } else {
    run_timed(std::nullopt, schedule_.packing);
  }
}

void CudaProgram::queue(Segment& segment) {
  if (segment.recording && !timer_) {
    segment.recording->replay();
  } else {
    for (size_t node = segment.first; node < segment.end; ++node) {
      run_timed(node, schedule_.calls[node]);
    }
  }
  segment.done->record(Stream::kCompute);
}

void CudaProgram::end_phase() {
  if (timer_) {
    timer_->report();
  }
}

void CudaProgram::run_gradients(const GradientReady& on_ready) {
  if (on_ready) {
    announce_gradients(on_ready);
  } else {
    begin_gradients();
    queue(gradients_);
    gradients_.done->wait();
  }
  end_phase();
}

void CudaProgram::queue_apply() {
  queue(apply_);
  if (apply_.first < apply_.end) {
    variables_.note_change();
  }
}

void CudaProgram::run_apply() {
  transfers_.hold_back(Stream::kCompute);
  queue_apply();
  apply_.done->wait();
  end_phase();
}

void CudaProgram::run_step() {
  begin_gradients();
  queue(gradients_);
  queue_apply();
  apply_.done->wait();
  end_phase();
}

// By value: how many nodes of the first phase run before it is final and no longer needed there.
std::vector<size_t> CudaProgram::last_uses() const {
  std::vector<size_t> ends(graph().value_count());
  for (size_t index = 0; index < gradients_.end; ++index) {
    const Node& node = graph().nodes()[index];
    for (const std::vector<Value>& values :
         {node.is<CheckFinite>() ? std::vector<Value>() : node.reads(), node.outputs}) {
      for (const Value value : values) {
        ends[value.id] = index + 1;
      }
    }
  }
  return ends;
}

std::vector<Segment> CudaProgram::cut_after(const std::vector<std::vector<Value>>& groups) {
  const std::vector<size_t> ends = last_uses();
  std::vector<Segment> segments;
  size_t end = 0;
  for (const std::vector<Value>& group : groups) {
    const size_t first = end;
    for (const Value value : group) {
      end = std::max(end, ends.at(value.id));
    }
    segments.push_back(make_segment(first, end));
  }
  segments.push_back(make_segment(end, gradients_.end));
  return segments;
}

// The whole phase is queued at once, so the device goes on while the host takes the first gradients.
void CudaProgram::announce_gradients(const GradientReady& on_ready) {
  constexpr int64_t kGroupBytes = 4 << 20;  // each cut leaves the device idle for some microseconds
  if (announcing_.empty()) {
    const std::vector<size_t> ends = last_uses();
    std::vector<Value> gradients = gradients_of_updates(graph());
    std::ranges::stable_sort(gradients, {}, [&](Value gradient) { return ends[gradient.id]; });
    int64_t bytes = kGroupBytes;
    for (const Value gradient : gradients) {
      if (bytes >= kGroupBytes) {
        announced_.emplace_back();
        bytes = 0;
      }
      announced_.back().push_back(gradient);
      bytes += graph().type(gradient).bytes();
    }
    announcing_ = cut_after(announced_);
  }
  begin_gradients();
  for (Segment& segment : announcing_) {
    queue(segment);
  }
  try {
    for (size_t group = 0; group < announced_.size(); ++group) {
      announcing_[group].done->wait();
      std::ranges::for_each(announced_[group], std::cref(on_ready));
    }
  } catch (...) {
    announcing_.back().done->wait();  // the caller may go on to read and write
    throw;
  }
  announcing_.back().done->wait();
}

}  // namespace cnnbench::engines::cuda
