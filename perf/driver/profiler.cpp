#include "driver/profiler.hpp"

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <iomanip>
#include <list>
#include <vector>

namespace ropewalk::perf {
namespace {

namespace tools = Kokkos::Tools::Experimental;

struct Node {
  std::string name;
  std::int64_t calls = 0;
  double seconds = 0;
  std::list<Node> children{};
};

struct Visit {
  Node* node;
  double start;
};

// The callbacks are plain function pointers, so their state is global.
Node root;
std::vector<Visit> open_visits;

double now() {
  static const Kokkos::Timer timer;
  Kokkos::fence();
  return timer.seconds();
}

void enter(const char* name) {
  std::list<Node>& siblings =
      open_visits.empty() ? root.children : open_visits.back().node->children;
  const auto found = std::find_if(siblings.begin(), siblings.end(),
                                  [&](const Node& node) { return node.name == name; });
  open_visits.push_back(
      {found == siblings.end() ? &siblings.emplace_back(Node{name}) : &*found, now()});
}

void leave() {
  const auto [node, start] = open_visits.back();
  node->seconds += now() - start;
  ++node->calls;
  open_visits.pop_back();
}

void print(std::ostream& out, const Node& parent, int depth) {  // NOLINT(misc-no-recursion)
  for (const Node& node : parent.children) {
    out << std::left << std::setw(64)
        << std::string(2 * std::size_t(depth), ' ') + node.name.substr(0, 56) << std::right
        << std::setw(8) << node.calls << std::setw(14) << node.seconds * 1e6 << std::setw(14)
        << node.seconds * 1e6 / static_cast<double>(node.calls) << "\n";
    print(out, node, depth + 1);
  }
}

}  // namespace

void in_region(const std::string& name, const std::function<void()>& work) {
  struct Region {
    explicit Region(const std::string& label) { Kokkos::Profiling::pushRegion(label); }
    ~Region() { Kokkos::Profiling::popRegion(); }
  };
  const Region region(name);
  work();
}

void profile(const std::function<void()>& work) {
  if (Kokkos::Tools::profileLibraryLoaded()) return work();
  const auto saved = tools::get_callbacks();
  const auto begin_kernel = [](const char* label, std::uint32_t, std::uint64_t*) { enter(label); };
  const auto end_kernel = [](std::uint64_t) { leave(); };
  tools::set_push_region_callback(enter);
  tools::set_pop_region_callback(leave);
  tools::set_begin_parallel_for_callback(begin_kernel);
  tools::set_end_parallel_for_callback(end_kernel);
  tools::set_begin_parallel_reduce_callback(begin_kernel);
  tools::set_end_parallel_reduce_callback(end_kernel);
  work();
  tools::set_callbacks(saved);
}

void print_profile(std::ostream& out) {
  if (Kokkos::Tools::profileLibraryLoaded()) {
    out << "\nAn external Kokkos tool is loaded, so the profile went to it.\n";
    return;
  }
  out << "\nProfile from Kokkos Tools callbacks; each time includes a fence.\n"
      << std::left << std::setw(64) << "region or kernel" << std::right << std::setw(8) << "calls"
      << std::setw(14) << "total us" << std::setw(14) << "us per call"
      << "\n"
      << std::fixed << std::setprecision(1);
  print(out, root, 0);
}

}  // namespace ropewalk::perf
