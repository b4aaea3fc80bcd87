#pragma once

#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace ropewalk::perf {

struct PlotPoint {
  double x;
  double y;
  std::string series;
  std::string name;  ///< Shown under the pointer.
};

/// Both axes are logarithmic, so every point needs positive coordinates.
struct ScatterPlot {
  std::string x_label;
  std::string y_label;
  std::vector<PlotPoint> points{};
};

/// As an HTML figure with its legend, or nothing if it has no points.
std::ostream& operator<<(std::ostream& out, const ScatterPlot& plot);

/// For the text of an HTML element.
std::string escaped(std::string_view text);

}  // namespace ropewalk::perf
