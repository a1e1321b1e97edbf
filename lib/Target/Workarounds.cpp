// The list of all workarounds for driver bugs. A fault marked "seen" was reproduced with Pumice.
// One marked "reported" comes from another project's public report, and has not been reproduced.
//
// Workarounds that cost time are in kTable, and apply only to the targets that need them. The
// following ones are free, so the files that are named here apply them to every target:
//
//   driver      fault                                    remedy                   in
//   ----------  ---------------------------------------  -----------------------  -------------
//   NVIDIA 580  seen: loses layers in a copy of many     a region for each layer  Copies
//   NVIDIA 580  seen: fetches zeros at a coordinate      clamp it in between      LowerAccesses
//               such as 1 - y
//   NVIDIA 580  seen: loads the first of two adjacent    index every second size  EmitDevice
//               uniform words for the second             at run time
//   NVIDIA 580  seen: crashes compiling a loop that      select it by the         Emitter
//               carries an invariant boolean             counter, with no phi
//   NVIDIA 580  seen: multiplies a constant into both    NoContraction on the     Dequantize
//               terms of a precise difference            product too
//   any but     may truncate what it converts to fp16    round before storing     Narrow
//   NVIDIA
//   any         may be inexact in tanh, sin and pow      spell them out           ExpandMath
//   any         may fold and rearrange arithmetic        NoContraction            Evaluator
//   any         without SpecialFloats, may assume that   test and select their    SpecialValues
//               floats are finite                        bits
//   Mesa        seen: takes |x| < infinity for granted   never compare the two    Narrow
//   Mesa        seen: unrolls loops, and compiles long   DontUnroll               Emitter
//   Mesa        seen: hoists loads out of branches       DontFlatten              Emitter
//   Qualcomm    reported: miscompiles a uniform vector   literal sizes, and no    Emitter
//               that a specialization constant indexes,  such constants
//               and a shared array that one sizes
//   Qualcomm    reported: miscompiles shared structs     flat shared arrays       EmitDevice
//   Qualcomm    reported: miscompiles image parameters   one function             Assembler
//   Qualcomm    reported: miscompiles barriers that      all acquire and release  EmitDevice
//               order no memory
//   Qualcomm    reported: miscompiles products through   they are not used        AdrenoPolicy
//               shuffles
//   Qualcomm    reported: miscompiles an 840's           only listed drivers get  this file
//               cooperative matrices                     them
//   Qualcomm    reported: workgroups of 8 x 8 and        lines of 64 threads      AdrenoPolicy
//               4 x 16 fail on an 840
//   Qualcomm    reported: an fp16 Fma is six times as    multiply, then add       GenerateTiles
//               slow as its two parts on a 660

#include "pumice/Target/Workarounds.h"

#include <algorithm>

namespace pumice {
namespace {

/// The values of VkDriverId.
enum class Driver : uint32_t { Unknown = 0, Nvidia = 4, Qualcomm = 8, Turnip = 18 };

struct Entry {
  Workaround workaround;
  Driver driver;
  /// The family that the driver serves. A target that names no driver needs the workarounds of all
  /// its family's drivers, and a portable target needs those of every family.
  schema::Family family;
  /// The newest generation of GPUs that has the fault.
  uint32_t lastGeneration = UINT32_MAX;
};

constexpr Entry kTable[] = {
    // Reported: min, max and clamp of a vector go wrong if one component is NaN.
    {Workaround::ScalarMinMax, Driver::Qualcomm, schema::Family::Adreno},
    // Seen: an Adreno 6xx reads a sample's x and y from adjacent registers. Samples with the same y
    // are given the same pair, and each stalls for six cycles. Adding a tiny multiple of x to y
    // gives each sample its own pair.
    {Workaround::SlantSamples, Driver::Turnip, schema::Family::Adreno, 6},
    // Seen: if the rounding to fp16 preserves NaN by arithmetic, and not by a select, the kernel's
    // main loop has more instructions on an Adreno 660.
    {Workaround::RoundBySelect, Driver::Turnip, schema::Family::Adreno, 6},
    // Seen: a division by a constant takes a dozen instructions, however small the dividend is. The
    // cause is the GPU's 16-bit multiplier, which Qualcomm's driver has to use too.
    {Workaround::ShortDivisions, Driver::Turnip, schema::Family::Adreno},
    {Workaround::ShortDivisions, Driver::Qualcomm, schema::Family::Adreno},
};

bool covers(const Entry &entry, const Target &target) {
  // A generation that is not known is 0, and so gets the workaround.
  bool isOldEnough = target.generation <= entry.lastGeneration;
  if (Driver driver{target.driverId}; driver != Driver::Unknown)
    return driver == entry.driver && isOldEnough;
  return target.family == schema::Family::Portable ||
         (target.family == entry.family && isOldEnough);
}

} // namespace

bool needsWorkaround(const Target &target, Workaround workaround) {
  return target.backend == schema::Backend::Vulkan &&
         std::ranges::any_of(kTable, [&](const Entry &entry) {
           return entry.workaround == workaround && covers(entry, target);
         });
}

bool packsToNearest(const Target &target) { return Driver{target.driverId} == Driver::Nvidia; }

bool hasTrustedMatrices(const Target &target) {
  using enum schema::Family;
  // By VkDriverId: AMD's two, RADV, NVIDIA's, Intel's, ANV, Arm's, lavapipe, Turnip, PanVK and NVK.
  constexpr uint32_t kDrivers[] = {1, 2, 3, 4, 5, 6, 9, 13, 18, 20, 24};
  bool isTrusted = target.driverId == 0 ? target.family != Adreno && target.family != Portable
                                        : std::ranges::count(kDrivers, target.driverId) > 0;
  return isTrusted && hasFeature(target, schema::Feature::CooperativeMatrix);
}

} // namespace pumice
