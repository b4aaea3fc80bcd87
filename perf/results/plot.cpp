#include "results/plot.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <iomanip>

namespace ropewalk::perf {
namespace {

// The area of the points, in pixels.
constexpr double kLeft = 64;
constexpr double kRight = 500;
constexpr double kTop = 10;
constexpr double kBottom = 280;

/// Okabe and Ito's palette, which colour-blind readers can tell apart.
constexpr std::array kColours{"#0072b2", "#e69f00", "#009e73", "#d55e00",
                              "#cc79a7", "#56b4e9", "#000000", "#999999"};

class LogarithmicAxis {
 public:
  LogarithmicAxis(const ScatterPlot& plot, double PlotPoint::*coordinate, double start, double end)
      : start_(start), end_(end) {
    const auto [least, most] = std::ranges::minmax_element(plot.points, {}, coordinate);
    constexpr double room = 1.25;
    low_ = std::log10((*least).*coordinate / room);
    high_ = std::log10((*most).*coordinate * room);
  }

  [[nodiscard]] double pixel_of(double value) const {
    return std::lerp(start_, end_, (std::log10(value) - low_) / (high_ - low_));
  }

  /// Round numbers, with more of them in a decade as there are fewer decades.
  [[nodiscard]] std::vector<double> ticks() const {
    std::vector<double> steps{1};
    if (high_ - low_ < 3) steps = {1, 2, 5};
    if (high_ - low_ < 1) steps = {1, 1.2, 1.5, 2, 3, 4, 5, 6, 8};
    std::vector<double> ticks;
    for (auto decade = static_cast<int>(std::floor(low_)); decade <= high_; ++decade) {
      for (const double step : steps) {
        const double place = decade + std::log10(step);
        if (low_ <= place && place <= high_) ticks.push_back(step * std::pow(10, decade));
      }
    }
    return ticks;
  }

 private:
  double start_;
  double end_;
  double low_;
  double high_;
};

void draw_grid(std::ostream& out, const LogarithmicAxis& x, const LogarithmicAxis& y) {
  for (const double tick : x.ticks()) {
    out << "<path d='M" << x.pixel_of(tick) << " " << kTop << "V" << kBottom << "'/><text x='"
        << x.pixel_of(tick) << "' y='" << kBottom + 16 << "'>" << tick << "</text>";
  }
  for (const double tick : y.ticks()) {
    out << "<path d='M" << kLeft << " " << y.pixel_of(tick) << "H" << kRight
        << "'/><text text-anchor='end' x='" << kLeft - 5 << "' y='" << y.pixel_of(tick) + 4 << "'>"
        << tick << "</text>";
  }
}

void draw_labels(std::ostream& out, const ScatterPlot& plot) {
  out << "<text x='" << (kLeft + kRight) / 2 << "' y='" << kBottom + 34 << "'>"
      << escaped(plot.x_label) << "</text><text transform='translate(12 " << (kTop + kBottom) / 2
      << ") rotate(-90)'>" << escaped(plot.y_label) << "</text>\n";
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const ScatterPlot& plot) {
  if (plot.points.empty()) return out;
  const LogarithmicAxis x(plot, &PlotPoint::x, kLeft, kRight);
  const LogarithmicAxis y(plot, &PlotPoint::y, kBottom, kTop);
  out << std::defaultfloat << std::setprecision(7) << "<figure><svg text-anchor='middle' width='"
      << kRight + 20 << "' height='" << kBottom + 40 << "'>";
  draw_grid(out, x, y);
  draw_labels(out, plot);

  std::vector<std::string> legend;
  const auto colour_of = [&](const std::string& series) {
    const std::size_t index = std::find(legend.begin(), legend.end(), series) - legend.begin();
    if (index == legend.size()) legend.push_back(series);
    return kColours.at(index % kColours.size());
  };
  for (const PlotPoint& point : plot.points) {
    out << "<circle r='3.5' cx='" << x.pixel_of(point.x) << "' cy='" << y.pixel_of(point.y)
        << "' fill='" << colour_of(point.series) << "'><title>" << escaped(point.name)
        << "</title></circle>\n";
  }
  out << "</svg><figcaption>";
  for (const std::string& series : legend) {
    out << "<span><b style='color:" << colour_of(series) << "'>&#9679;</b> " << escaped(series)
        << "</span> ";
  }
  return out << "</figcaption></figure>\n";
}

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    switch (letter) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      default: html += letter;
    }
  }
  return html;
}

}  // namespace ropewalk::perf
