#pragma once

#include <nanobind/nanobind.h>

namespace ropewalk::python {

/// Configs, frequencies and tables.
void bind_models(nanobind::module_& module);

}  // namespace ropewalk::python
