#include <Kokkos_Core.hpp>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "driver/selection.hpp"
#include "driver/suite.hpp"
#include "spaces.hpp"

int main(int argc, char** argv) {
  using namespace ropewalk::perf;
  const Options options = parse_options(argc, argv, !kOnHost<Device>);
  if (options.gpu >= 0) setenv("KOKKOS_DEVICE_ID", std::to_string(options.gpu).c_str(), 1);
  try {
    const std::vector<Case> cases = cases_for(options);
    // An older Kokkos takes --device for a flag of its own.
    std::vector<char*> flags{argv[0]};
    std::copy_if(argv + 1, argv + argc, std::back_inserter(flags),
                 [](std::string_view flag) { return flag.starts_with("--kokkos-"); });
    int count = static_cast<int>(flags.size());
    flags.push_back(nullptr);
    const Kokkos::ScopeGuard kokkos(count, flags.data());
    return run_suite(*make_machine(options.on_cpu), options, cases, argc, argv) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "ropewalk_perf: " << error.what() << "\n";
    return 2;
  }
}
