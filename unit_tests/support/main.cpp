#include <gtest/gtest.h>

#include <Kokkos_Core.hpp>
#include <cfenv>

int main(int argc, char** argv) {
  // The reference needs subnormals, which a site's link flags may have turned off.
  std::fesetenv(FE_DFL_ENV);
  testing::InitGoogleTest(&argc, argv);
  // A forked child cannot use CUDA or OpenMP; this style starts the program afresh.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
#if KOKKOS_VERSION >= 30700
  // Otherwise Kokkos fences around every callback, which would hide a fence of ours.
  Kokkos::Tools::Experimental::set_request_tool_settings_callback(
      [](std::uint32_t, Kokkos::Tools::Experimental::ToolSettings* settings) {
        settings->requires_global_fencing = false;
      });
#endif
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return RUN_ALL_TESTS();
}
