// Compiles the routines for each instruction set, and picks one at run time.
#include "routines.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include <opwright/kernel.hpp>

#include "targets.hpp"

// foreach_target.h includes this file again for each instruction set, so the headers with the
// routines have no include guard.
#define HWY_TARGET_INCLUDE "common/tuned/simd/routines.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

#include "vector.hpp"
// The others build on vector.hpp.
#include "convert.hpp"
#include "dots.hpp"
#include "elementwise.hpp"
#include "multiply.hpp"
#include "softmax.hpp"

namespace tuned::HWY_NAMESPACE {

const Routines& table() {
  static const Routines routines{
      .name = hwy::TargetName(HWY_TARGET),  // NOLINT(bugprone-signed-bitwise)
      .lanes = kLanes,
      .tile_rows = kTileRows,
      .panel_size = kPanelSize,
      .read = read,
      .write = write,
      .multiply = multiply,
      .dots = dots,
      .advance_softmax = advance_softmax,
      .softmax_gradient = softmax_gradient,
      .add_constant = add_constant,
      .grayscale = grayscale,
  };
  return routines;
}

}  // namespace tuned::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE

namespace tuned {

HWY_EXPORT(table);

const Routines& routines() { return HWY_DYNAMIC_DISPATCH(table)(); }

}  // namespace tuned

const char* tuned_use_instruction_set(int rank) {
  static const auto targets = hwy::SupportedAndGeneratedTargets();
  if (rank < 0 || std::cmp_greater_equal(rank, targets.size())) return nullptr;
  hwy::SetSupportedTargetsForTest(targets[rank]);
  return tuned::routines().name;
}

#endif
