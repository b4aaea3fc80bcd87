#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "ropewalk/pairing.hpp"

namespace ropewalk::python {

std::optional<Pairing> pairing_of(std::optional<bool> interleaved);

/// Configs, frequencies and tables.
void bind_models(nanobind::module_& module);

}  // namespace ropewalk::python
