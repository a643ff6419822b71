#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::results {

struct PlotPoint {
  double x = 0;
  double y = 0;
};

enum class AxisScale : uint8_t { kLinear, kWhole, kLogarithmic };

struct PlotAxis {
  std::string title;
  AxisScale scale = AxisScale::kLinear;
  bool from_zero = false;
  std::vector<std::pair<double, std::string>> ticks;  // empty: round numbers
};

// A chart as inline SVG, whose axes take in all that is drawn. What has no place on them, such as NaN, is
// left out. A `style` is a list of the style sheet's classes.
class Plot {
 public:
  Plot(PlotAxis x, PlotAxis y, int width = 520, int height = 230);

  void line(std::vector<PlotPoint> points, std::string_view style);
  void dot(PlotPoint point, std::string_view style, std::string_view tooltip, double radius = 3.5);
  void label(PlotPoint point, std::string_view text, std::string_view style);
  void include(PlotPoint point);  // draws nothing

  std::string svg(std::string_view description) const;

 private:
  struct Mark {
    enum class Shape : uint8_t { kLine, kDot, kLabel, kNone } shape;
    std::vector<PlotPoint> points;
    std::string style;
    std::string text;
    double radius = 0;
  };

  void add(Mark mark);

  PlotAxis x_;
  PlotAxis y_;
  int width_;
  int height_;
  std::vector<Mark> marks_;
};

// At most about `most` points, among them the highest and the lowest of each stretch, so no spike is lost.
std::vector<PlotPoint> thinned(const std::vector<PlotPoint>& points, size_t most);

}  // namespace cnnbench::results
