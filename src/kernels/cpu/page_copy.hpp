#pragma once

#include <string>
#include <vector>

#include "kernels/page_pair.hpp"

namespace ropewalk::detail {

/// One for each pair. Without a Status, it throws IndexError for the first pair that has one.
std::vector<Fault> find_bad_pairs(const std::string& label, const PageCopy& copy);

void copy_page(const PageCopy& copy, const PagePair& pair);

}  // namespace ropewalk::detail
