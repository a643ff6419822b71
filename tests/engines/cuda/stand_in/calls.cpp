#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>
#include <vector>

#include "engines/cuda/stand_in/stand_in.h"

namespace cnnbench::engines::cuda {
namespace {

void demand(bool holds, const char* what) {
  if (!holds) {
    throw std::logic_error(std::string("a library demands ") + what);
  }
}

// A tensor or workspace that a library is given.
struct Operand {
  Operand(const void* address, int64_t elements, Precision type, size_t alignment)
      : rows{.data = static_cast<std::byte*>(const_cast<void*>(address)), .type = type}, count(elements) {
    demand(address != nullptr && reinterpret_cast<uintptr_t>(address) % alignment == 0, "an aligned address");
  }

  const std::byte* end() const { return rows.data + count * bytes_of(rows.type); }

  std::vector<float> load(bool tf32 = false) const {
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) {
      const float value = rows.get(0, i);
      values[i] = tf32 && !std::isnan(value)
                      ? std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & ~0x1FFFU)
                      : value;
    }
    return values;
  }
  void store(const std::vector<float>& values) const {
    for (int64_t i = 0; i < count; ++i) {
      rows.set(0, i, values[i]);
    }
  }

  Rows rows;
  int64_t count;
};

// Those that are written may overlap nothing. The workspace is one of them, and gets spoilt.
void claim(const LibraryCall& call, std::vector<Operand> written, const std::vector<Operand>& read) {
  written.emplace_back(call.workspace, call.algorithm.workspace_bytes / 2, Precision::kFp16, 256);
  for (const Operand& one : written) {
    const auto meets = [&](const Operand& other) {
      return &other != &one && std::max(one.rows.data, other.rows.data) < std::min(one.end(), other.end());
    };
    demand(std::ranges::none_of(written, meets) && std::ranges::none_of(read, meets),
           "results that overlap nothing");
  }
  std::fill_n(call.workspace, call.algorithm.workspace_bytes, std::byte{0xFF});
}

// Calls visit(input pixel, tap, output pixel) for each tap that lies on the image.
template <typename Visit>
void for_each_meeting(const ConvProblem& problem, const Visit& visit) {
  const Axis& down = problem.down;
  const Axis& across = problem.across;
  for (int64_t pixel = 0; pixel < int64_t{problem.batch} * down.output * across.output; ++pixel) {
    for (int tap = 0; tap < down.size * across.size; ++tap) {
      const int64_t image = pixel / across.output / down.output;
      const int64_t row =
          pixel / across.output % down.output * down.stride + tap / across.size * down.dilation - down.pad;
      const int64_t column =
          pixel % across.output * across.stride + tap % across.size * across.dilation - across.pad;
      if (row >= 0 && row < down.input && column >= 0 && column < across.input) {
        visit((image * down.input + row) * across.input + column, tap, pixel);
      }
    }
  }
}

struct NormTensors {
  explicit NormTensors(const NormCall& call)
      : channels(call.problem.image.channels),
        rows(int64_t{call.problem.batch} * call.problem.image.height * call.problem.image.width),
        relu(call.problem.fused != NormProblem::Fused::kNothing),
        adds(call.problem.fused == NormProblem::Fused::kAddAndRelu),
        mask(reinterpret_cast<uint8_t*>(call.reserve)) {
    demand(channels % 4 == 0, "channels in fours");
  }

  Operand images(const void* address) const { return {address, rows * channels, Precision::kFp16, 16}; }
  Operand per_channel(const void* address) const { return {address, channels, Precision::kFp32, 16}; }

  template <typename Term>
  double mean_of(int channel, const Term& term) const {
    double sum = 0;
    for (int64_t i = channel; i < rows * channels; i += channels) {
      sum += term(i);
    }
    return sum / static_cast<double>(rows);
  }

  int channels;
  int64_t rows;
  bool relu;
  bool adds;
  uint8_t* mask;
};

void normalize_forward(const NormCall& call, const NormTensors& all) {
  demand(all.adds == (call.addend != nullptr), "an addend only if it adds");
  const Operand addend = all.images(all.adds ? call.addend : call.x);
  claim(call, {all.images(call.y), all.per_channel(call.mean), all.per_channel(call.inverse_deviation)},
        {all.images(call.x), addend, all.per_channel(call.gamma), all.per_channel(call.beta)});
  const std::vector<float> x = all.images(call.x).load();
  std::vector<float> y = all.adds ? addend.load() : std::vector<float>(x.size());
  for (int c = 0; c < all.channels; ++c) {
    const double mean = all.mean_of(c, [&](int64_t i) { return x[i]; });
    const double variance = all.mean_of(c, [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
    call.mean[c] = static_cast<float>(mean);
    call.inverse_deviation[c] = static_cast<float>(1 / std::sqrt(variance + call.problem.epsilon));
    for (size_t i = c; i < x.size(); i += all.channels) {
      y[i] += (x[i] - call.mean[c]) * call.inverse_deviation[c] * call.gamma[c] + call.beta[c];
      y[i] = all.relu && y[i] < 0 ? 0 : y[i];
    }
  }
  all.images(call.y).store(y);
  if (all.relu) {
    std::ranges::transform(all.images(call.y).load(), all.mask, [](float value) { return value > 0; });
  }
}

void normalize_backward(const NormCall& call, const NormTensors& all) {
  demand(all.adds == (call.daddend != nullptr) && all.relu == (call.y != nullptr),
         "the tensors of its fused ops");
  std::vector written = {all.images(call.dx), all.per_channel(call.dgamma), all.per_channel(call.dbeta)};
  if (all.adds) {
    written.push_back(all.images(call.daddend));
  }
  claim(call, written,
        {all.images(call.x), all.images(call.dy), all.images(all.relu ? call.y : call.x),
         all.per_channel(call.mean)});
  const std::vector<float> x = all.images(call.x).load();
  std::vector<float> dy = all.images(call.dy).load();
  if (all.relu) {
    const std::vector<float> y = all.images(call.y).load();
    for (size_t i = 0; i < dy.size(); ++i) {
      demand((y[i] > 0) == (all.mask[i] != 0), "the output and the reserve as its forward call left them");
      dy[i] = y[i] > 0 ? dy[i] : 0;
    }
  }
  std::vector<float> dx(x.size());
  for (int c = 0; c < all.channels; ++c) {
    const auto standard = [&](int64_t i) { return (x[i] - call.mean[c]) * call.inverse_deviation[c]; };
    const double shift = all.mean_of(c, [&](int64_t i) { return dy[i]; });
    const double slope = all.mean_of(c, [&](int64_t i) { return dy[i] * standard(i); });
    call.dbeta[c] = static_cast<float>(shift * static_cast<double>(all.rows));
    call.dgamma[c] = static_cast<float>(slope * static_cast<double>(all.rows));
    for (int64_t i = c; i < std::ssize(x); i += all.channels) {
      dx[i] = static_cast<float>(call.gamma[c] * call.inverse_deviation[c] *
                                 (dy[i] - shift - slope * standard(i)));
    }
  }
  all.images(call.dx).store(dx);
  if (all.adds) {
    all.images(call.daddend).store(dy);
  }
}

}  // namespace

std::vector<Algorithm> stand_in_algorithms(const Problem& problem) {
  if (const auto* norm = std::get_if<NormProblem>(&problem)) {
    const auto& [height, width, channels] = norm->image;
    return {{.workspace_bytes = norm->backward ? 512 : 256,
             .reserve_bytes = int64_t{norm->batch} * height * width * channels}};
  }
  return {{.number = 1, .workspace_bytes = 1000}, {.number = 0}};
}

// Odd blocks run their threads last first, so that a thread which needs another of the same phase shows.
void run_on_host(const Launch& launch) {
  demand(launch.blocks > 0, "at least one block");
  std::visit(
      [&]<typename Kernel>(const Kernel& kernel) {
        with_pack<Kernel>(launch.packing, [&]<typename Pack>(Pack /*pack*/) {
          std::array<float, Kernel::kSharedFloats> shared;
          for (int block = 0; block < launch.blocks; ++block) {
            shared.fill(NAN);
            for (int turn = 0; turn < Kernel::kPhases * kBlockThreads; ++turn) {
              const int index = turn % kBlockThreads;
              kernel.template run<Pack>({.block = block,
                                         .index = block % 2 == 0 ? index : kBlockThreads - 1 - index,
                                         .phase = turn / kBlockThreads,
                                         .shared = shared.data()});
            }
          }
        });
      },
      launch.kernel);
}

void run_on_host(const ConvCall& call) {
  const ConvProblem& problem = call.problem;
  for (const Axis& axis : {problem.down, problem.across}) {
    const int span = (axis.size - 1) * axis.dilation + 1;
    demand(axis.pad >= 0 && axis.pad < span && axis.input + 2 * axis.pad >= span &&
               axis.output == 1 + (axis.input + 2 * axis.pad - span) / axis.stride,
           "an output of the size that its padding gives");
  }
  const int64_t ins = problem.in_channels;
  const int64_t outs = problem.out_channels;
  const int64_t taps = problem.down.size * problem.across.size;
  const int64_t multiple = problem.groups > 1 ? problem.groups : lanes_of(problem.type);
  demand(ins % multiple == 0 && outs % multiple == 0, "channels that suit the groups or the tensor cores");
  const int64_t group_ins = ins / problem.groups;
  // In the order of ConvProblem::Result.
  std::vector<Operand> tensors = {
      {call.output, problem.batch * outs * problem.down.output * problem.across.output, problem.type, 16},
      {call.input, problem.batch * ins * problem.down.input * problem.across.input, problem.type, 16},
      {call.kernel, outs * taps * group_ins, problem.type, 16}};
  const auto role = static_cast<ptrdiff_t>(problem.result);
  const Operand result = tensors[role];
  std::array<std::vector<float>, 3> values;
  for (ptrdiff_t index = 0; index < 3; ++index) {
    values.at(index) = index != role         ? tensors[index].load(problem.tf32)
                       : call.adds_to_result ? result.load()
                                             : std::vector<float>(result.count);
  }
  tensors.erase(tensors.begin() + role);
  claim(call, {result}, tensors);

  for_each_meeting(problem, [&](int64_t source, int tap, int64_t pixel) {
    for (int64_t out = 0; out < outs; ++out) {
      float* x = &values[1][source * ins + out / (outs / problem.groups) * group_ins];
      float& y = values[0][pixel * outs + out];
      float* w = &values[2][(out * taps + tap) * group_ins];
      if (problem.result == ConvProblem::Result::kOutput) {
        y += std::transform_reduce(x, x + group_ins, w, 0.0F);
      } else {
        float* sums = problem.result == ConvProblem::Result::kInputGradient ? x : w;
        std::transform(sums, sums + group_ins, sums == x ? w : x, sums,
                       [dy = y](float sum, float other) { return sum + dy * other; });
      }
    }
  });
  result.store(values.at(role));
}

void run_on_host(const MatmulCall& call) {
  const auto& [a, b, d, tf32, batch] = call.problem;
  const int64_t depth = a.transposed ? a.rows : a.columns;
  demand(d.rows == (a.transposed ? a.columns : a.rows) && d.columns == (b.transposed ? b.rows : b.columns) &&
             depth == (b.transposed ? b.columns : b.rows) && !d.transposed,
         "sizes that agree");
  demand(a.type == b.type && (d.type == a.type || d.type == Precision::kFp32), "types that it can combine");
  const auto operand = [count = batch](const void* address, const Matrix& matrix) {
    demand(matrix.pitch >= matrix.rows, "columns that do not overlap");
    return Operand(address, (count * matrix.columns - 1) * matrix.pitch + matrix.rows, matrix.type, 256);
  };
  const Operand result = operand(call.result, d);
  const bool other_addend = call.addend != nullptr && call.addend != call.result;
  claim(
      call, {result},
      {operand(call.a, a), operand(call.b, b), other_addend ? operand(call.addend, d) : operand(call.a, a)});
  const std::vector<float> left = operand(call.a, a).load(tf32);
  const std::vector<float> right = operand(call.b, b).load(tf32);
  std::vector<float> sums =
      call.addend != nullptr ? operand(call.addend, d).load() : std::vector<float>(result.count);
  const int64_t row_step = a.transposed ? a.pitch : 1;
  for (int64_t product = 0; product < batch; ++product) {
    const float* first = &left[product * a.columns * a.pitch];
    const float* second = &right[product * b.columns * b.pitch];
    for (int64_t column = 0; column < d.columns; ++column) {
      float* own_sums = &sums[(product * d.columns + column) * d.pitch];
      for (int64_t k = 0; k < depth; ++k) {
        const float factor = second[b.transposed ? k * b.pitch + column : column * b.pitch + k];
        const float* terms = &first[a.transposed ? k : k * a.pitch];
        for (int64_t row = 0; row < d.rows; ++row) {
          own_sums[row] += terms[row * row_step] * factor;
        }
      }
    }
  }
  result.store(sums);
}

void run_on_host(const NormCall& call) {
  const NormTensors all(call);
  if (call.problem.backward) {
    normalize_backward(call, all);
  } else {
    normalize_forward(call, all);
  }
}

}  // namespace cnnbench::engines::cuda
