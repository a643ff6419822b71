#include "graph/file_layout.h"

#include <algorithm>

namespace cnnbench::graph {
namespace {

// Calls move(index in the graph, index in the file) for each element. Rows go in bands, so that the file's
// cache lines are used up while they are at hand.
template <typename Move>
void for_each_element(const FileLayout& layout, int64_t elements, const Move& move) {
  constexpr int64_t kBandRows = 32;
  std::vector<FileLayout::Axis> outer = layout.axes;
  outer.insert(outer.begin(), {.size = elements / layout.shape.elements(), .step = layout.shape.elements()});
  const FileLayout::Axis inner = outer.back();
  outer.pop_back();
  const int64_t rows = elements / inner.size;
  for (int64_t top = 0; top < rows; top += kBandRows) {
    const int64_t band = std::min(kBandRows, rows - top);
    int64_t starts[kBandRows] = {};
    for (int64_t row = 0; row < band; ++row) {
      int64_t rest = top + row;
      for (auto axis = outer.rbegin(); axis != outer.rend(); rest /= axis++->size) {
        starts[row] += rest % axis->size * axis->step;
      }
    }
    for (int64_t left = 0; left < inner.size; left += kBandRows) {
      for (int64_t row = 0; row < band; ++row) {
        for (int64_t column = left; column < std::min(left + kBandRows, inner.size); ++column) {
          move((top + row) * inner.size + column, starts[row] + column * inner.step);
        }
      }
    }
  }
}

}  // namespace

void FileLayout::to_file(std::span<const float> in_graph, std::span<float> in_file) const {
  for_each_element(*this, std::ssize(in_graph),
                   [&](int64_t ours, int64_t its) { in_file[its] = in_graph[ours]; });
}

void FileLayout::from_file(std::span<const float> in_file, std::span<float> in_graph) const {
  for_each_element(*this, std::ssize(in_graph),
                   [&](int64_t ours, int64_t its) { in_graph[ours] = in_file[its]; });
}

}  // namespace cnnbench::graph
