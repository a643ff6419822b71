#include "engines/cuda/lowering/site.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/text.h"
#include "engines/cuda/pass_names.h"

namespace cnnbench::engines::cuda {

int to_int(int64_t size) {
  if (size > std::numeric_limits<int>::max()) {
    throw RunError(formatted(
        "a tensor has {} rows or channels, more than the cuda engine can count. Lower --batch_size.", size));
  }
  return static_cast<int>(size);
}

Axis axis_of(const WindowAxis& axis) {
  return {.input = to_int(axis.input),
          .output = to_int(axis.output()),
          .size = to_int(axis.size),
          .stride = to_int(axis.stride),
          .pad = to_int(axis.pad_before),
          .dilation = to_int(axis.dilation)};
}

Rows Site::rows(Value value) const {
  const Storage& storage = graph().storage(value);
  const Shape& whole = graph().shape(storage.reshaped ? value : storage.whole.value_or(value));
  return from_channel({.data = lowering_.schedule.addresses[value.id],
                       .pitch = whole.rank() == 0 ? 1 : whole.channels(),
                       .type = precision_of(storage.element)},
                      storage.first_channel);
}

std::byte* Site::scratch(int64_t bytes) {
  int64_t& used = lowering_.needs[index_].scratch_bytes;
  return scratch_ + std::exchange(used, used + round_up(bytes, kTensorAlignment));
}

std::byte* Site::lasting(int64_t bytes) {
  int64_t& used = lowering_.lasting_bytes;
  return lowering_.lasting + std::exchange(used, used + round_up(bytes, kTensorAlignment));
}

std::byte* Site::constant(std::span<const std::byte> bytes) {
  std::byte* address = lasting(std::ssize(bytes));
  lowering_.schedule.uploads.push_back({.address = address, .bytes = {bytes.begin(), bytes.end()}});
  return address;
}

std::byte* Site::copy_of(Value value, const std::string& layout, int64_t bytes,
                         const std::function<Call(std::byte*)>& fill) {
  const auto variable = std::ranges::find(graph().variables(), value, &Variable::value);
  if (variable == graph().variables().end() || variable->role != Variable::Role::kTrainable) {
    std::byte* copy = scratch(bytes);
    add(fill(copy));
    return copy;
  }
  const auto [entry, is_new] = lowering_.packed.try_emplace({value, layout});
  if (is_new) {
    entry->second = lasting(bytes);
    lowering_.schedule.packing.push_back(fill(entry->second));
  }
  return entry->second;
}

void Site::may_overwrite(size_t output, std::optional<Value> input) {
  if (input && target().runs(kInPlace)) {
    lowering_.needs[index_].overwrites.push_back({.output = node().outputs.at(output), .input = *input});
  }
}

Candidate Site::choose(const std::string& layer, const std::vector<Candidate>& candidates,
                       std::optional<size_t> partner) {
  std::vector<std::string> names;
  names.reserve(candidates.size());
  for (const Candidate& candidate : candidates) {
    names.push_back(formatted("{}{}", candidate.library, candidate.algorithm.number));
  }
  const auto measured = target().kernels.find(layer);
  auto found = measured == target().kernels.end() ? names.end() : std::ranges::find(names, measured->second);
  if (found == names.end()) {
    found = std::ranges::find_if(names, [&](const std::string& name) { return target().runs(name.c_str()); });
  }
  const size_t chosen = found == names.end() ? 0 : found - names.begin();
  if (candidates.size() > 1) {
    const std::vector<size_t> nodes = partner ? std::vector{index_, *partner} : std::vector{index_};
    lowering_.layers.try_emplace(layer, Layer{.nodes = nodes, .kernels = names, .chosen = names[chosen]});
  }
  return candidates.at(chosen);
}

Launch Site::copying(Rows from, Rows to, const Shape& shape, Rows addend) const {
  Affine kernel;
  kernel.x = from;
  kernel.addend = addend;
  kernel.y = to;
  return swept(kernel, shape, {from, addend, to});
}

Packing Site::common_packing(const Shape& shape, std::initializer_list<Rows> tensors) {
  const Precision type = tensors.begin()->type;
  const int lanes = lanes_of(type);
  const auto suits = [&](const Rows& rows) {
    return rows.data == nullptr ||
           (rows.type == type && rows.pitch % lanes == 0 && reinterpret_cast<uintptr_t>(rows.data) % 16 == 0);
  };
  if (shape.rank() == 0 || shape.channels() % lanes != 0 || !std::ranges::all_of(tensors, suits)) {
    return Packing::kSingle;
  }
  return type == Precision::kFp32   ? Packing::kWideFp32
         : type == Precision::kBf16 ? Packing::kWideBf16
                                    : Packing::kWideFp16;
}

Sweep Site::make_sweep(const Shape& shape, Packing packing, int blocks_per_processor) const {
  constexpr int64_t kMostWidth = 32;  // a warp then reads one stretch of a row
  constexpr int64_t kLeastRowsPerThread = 4;
  const int lanes = packing == Packing::kSingle ? 1 : packing == Packing::kWideFp32 ? 4 : 8;
  const int64_t rows = shape.rank() == 0 ? 1 : to_int(shape.rows());
  const int channels = shape.rank() == 0 ? 1 : to_int(shape.channels());
  const int64_t tiles = divide_up(channels / lanes, kMostWidth);
  const int64_t width = divide_up(channels / lanes, tiles);
  const int64_t height = kBlockThreads / width;
  // No more blocks than run at once: each does an equal share, so a second wave would be mostly idle.
  const int64_t room = std::max<int64_t>(1, target().device.processors * blocks_per_processor / tiles);
  return {.rows = rows,
          .channels = channels,
          .width = to_int(width),
          .height = to_int(height),
          .tiles = to_int(tiles),
          .parts = to_int(std::min(room, divide_up(rows, height * kLeastRowsPerThread)))};
}

}  // namespace cnnbench::engines::cuda
