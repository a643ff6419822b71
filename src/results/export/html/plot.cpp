#include "results/export/html/plot.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/text.h"
#include "results/export/tables.h"

namespace cnnbench::results {
namespace {

bool is_logarithmic(const PlotAxis& axis) { return axis.scale == AxisScale::kLogarithmic; }

bool has_place(const PlotAxis& axis, double value) {
  return std::abs(value) < 1e100 && (value > 1e-100 || !is_logarithmic(axis));
}

std::string tick_text(double value) {
  const double size = std::abs(value);
  if (size >= 1e4 && size < 1e9) {
    return size < 1e6 ? formatted("{:g}k", value / 1e3) : formatted("{:g}M", value / 1e6);
  }
  return formatted("{:.6g}", value);
}

// An axis that knows its range, and its ends in pixels.
class Ruler {
 public:
  Ruler(const PlotAxis& axis, double low, double high, double from, double to)
      : logarithmic_(is_logarithmic(axis)), from_(from), to_(to), ticks_(axis.ticks) {
    if (low > high) {
      low = high = 1;
    }
    low_ = stretched(axis.from_zero ? std::min(low, 0.0) : low);
    high_ = stretched(high);
    constexpr double kLeastMargin = 1e-100;  // or the step between ticks could round to 0
    const double margin = std::max({kLeastMargin, 0.05 * (high_ - low_),
                                    high_ == low_ ? 0.05 * std::abs(high_) + 1e-3 : 1e-5 * std::abs(high_)});
    low_ -= axis.from_zero && low >= 0 ? 0 : margin;
    high_ += margin;
    if (ticks_.empty()) {
      logarithmic_ ? add_powers_of_ten() : add_round_numbers(axis);
    }
  }

  double pixel(double value) const {
    return std::lerp(from_, to_, (stretched(value) - low_) / (high_ - low_));
  }
  const std::vector<std::pair<double, std::string>>& ticks() const { return ticks_; }

 private:
  double stretched(double value) const { return logarithmic_ ? std::log(value) : value; }

  void add_round_numbers(const PlotAxis& axis) {
    const double rough = (high_ - low_) / 7;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > 1.2 * power ? 2 : 1);
    step = axis.scale == AxisScale::kWhole ? std::max(step, 1.0) : step;
    for (auto i = static_cast<int64_t>(std::ceil(low_ / step)); static_cast<double>(i) * step <= high_; ++i) {
      ticks_.emplace_back(static_cast<double>(i) * step, tick_text(static_cast<double>(i) * step));
    }
  }

  void add_powers_of_ten() {
    const double decades = (high_ - low_) / std::numbers::ln10;
    const int stride = 1 + static_cast<int>(decades / 8);
    for (auto i = static_cast<int>(std::floor(low_ / std::numbers::ln10)); i * std::numbers::ln10 <= high_;
         i += stride) {
      for (const double multiple : {1, 2, 5}) {
        const double value = multiple * std::pow(10, i);
        if ((multiple == 1 || decades < 3) && std::log(value) >= low_ && std::log(value) <= high_) {
          ticks_.emplace_back(value, tick_text(value));
        }
      }
    }
  }

  bool logarithmic_;
  double low_ = 0;
  double high_ = 0;
  double from_;
  double to_;
  std::vector<std::pair<double, std::string>> ticks_;
};

}  // namespace

Plot::Plot(PlotAxis x, PlotAxis y, int width, int height)
    : x_(std::move(x)), y_(std::move(y)), width_(width), height_(height) {}

void Plot::line(std::vector<PlotPoint> points, std::string_view style) {
  add({.shape = Mark::Shape::kLine, .points = std::move(points), .style = std::string(style)});
}

void Plot::dot(PlotPoint point, std::string_view style, std::string_view tooltip, double radius) {
  add({Mark::Shape::kDot, {point}, std::string(style), markup_text(tooltip), radius});
}

void Plot::label(PlotPoint point, std::string_view text, std::string_view style) {
  add({Mark::Shape::kLabel, {point}, std::string(style), markup_text(text)});
}

void Plot::include(PlotPoint point) { add({.shape = Mark::Shape::kNone, .points = {point}}); }

void Plot::add(Mark mark) {
  std::erase_if(mark.points,
                [&](PlotPoint point) { return !has_place(x_, point.x) || !has_place(y_, point.y); });
  if (!mark.points.empty()) {
    marks_.push_back(std::move(mark));
  }
}

std::string Plot::svg(std::string_view description) const {
  constexpr double kEndless = std::numeric_limits<double>::infinity();
  PlotPoint low{kEndless, kEndless};
  PlotPoint high{-kEndless, -kEndless};
  for (const Mark& mark : marks_) {
    for (const PlotPoint point : mark.points) {
      low = {std::min(low.x, point.x), std::min(low.y, point.y)};
      high = {std::max(high.x, point.x), std::max(high.y, point.y)};
    }
  }
  const int left = 52;
  const int right = width_ - 14;
  const int top = 26;
  const int bottom = height_ - 38;
  const Ruler x(x_, low.x, high.x, left, right);
  const Ruler y(y_, low.y, high.y, bottom, top);
  std::string svg = formatted(R"(<svg class="plot" viewBox="0 0 {} {}" role="img" aria-label="{}">)", width_,
                              height_, markup_text(description));
  for (const auto& [value, text] : y.ticks()) {
    svg += formatted(
        R"(<path class="grid" d="M{0} {1:.1f}H{2}"/><text class="end" x="{3}" y="{1:.1f}" dy="4">{4}</text>)",
        left, y.pixel(value), right, left - 7, markup_text(text));
  }
  for (const auto& [value, text] : x.ticks()) {
    svg += formatted(
        R"(<path class="axis" d="M{0:.1f} {1}v4"/><text class="middle" x="{0:.1f}" y="{2}">{3}</text>)",
        x.pixel(value), bottom, bottom + 17, markup_text(text));
  }
  svg += formatted(R"(<path class="axis" d="M{} {}H{}"/><text class="title" x="0" y="12">{}</text>)"
                   R"(<text class="middle" x="{}" y="{}">{}</text>)",
                   left, bottom, right, markup_text(y_.title), (left + right) / 2, height_ - 4,
                   markup_text(x_.title));
  for (const Mark& mark : marks_) {
    const double first_x = x.pixel(mark.points.front().x);
    const double first_y = y.pixel(mark.points.front().y);
    if (mark.shape == Mark::Shape::kLabel) {
      svg += formatted(R"(<text class="note {}" x="{:.1f}" y="{:.1f}" dy="-8">{}</text>)", mark.style,
                       first_x, first_y, mark.text);
    } else if (mark.shape == Mark::Shape::kLine && mark.points.size() > 1) {
      svg += formatted(R"(<polyline class="{}" points=")", mark.style);
      for (const PlotPoint point : mark.points) {
        svg += formatted("{:.1f},{:.1f} ", x.pixel(point.x), y.pixel(point.y));
      }
      svg += "\"/>";
    } else if (mark.shape != Mark::Shape::kNone) {
      svg += formatted(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{:.1f}"><title>{}</title></circle>)",
                       mark.style, first_x, first_y, std::max(mark.radius, 2.0), mark.text);
    }
  }
  return svg + "</svg>\n";
}

std::vector<PlotPoint> thinned(const std::vector<PlotPoint>& points, size_t most) {
  if (points.size() <= most) {
    return points;
  }
  std::vector<PlotPoint> kept;
  const size_t blocks = most / 2;
  const auto start = [&](size_t i) {
    return points.begin() + static_cast<ptrdiff_t>(i * points.size() / blocks);
  };
  for (size_t i = 0; i < blocks; ++i) {
    const auto [lowest, highest] = std::ranges::minmax_element(start(i), start(i + 1), {}, &PlotPoint::y);
    kept.push_back(*std::min(lowest, highest));
    kept.push_back(*std::max(lowest, highest));
  }
  return kept;
}

}  // namespace cnnbench::results
