#pragma once

// ropewalk's steps, to call inside your own Kokkos kernels. They give the bits of the host calls.
//
// `heads` is a View of one head, [width], or of several that take the same step, [heads, width].
// A function that takes a `member` is called by every thread of that team, which shares the work
// and meets at a barrier before and after it. Without `member`, the calling thread does it alone.
// A kernel cannot throw, so a bad index or extent ends the program with a message.

#include "ropewalk/device/angles.hpp"
#include "ropewalk/device/cache.hpp"
#include "ropewalk/device/hadamard.hpp"
#include "ropewalk/device/position_scale.hpp"
#include "ropewalk/device/rms_norm.hpp"
#include "ropewalk/device/rotate.hpp"
#include "ropewalk/device/slots.hpp"
