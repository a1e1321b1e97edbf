#ifndef PUMICE_TARGET_TARGET_H
#define PUMICE_TARGET_TARGET_H

#include "schema/Target_generated.h"

#include <string>
#include <string_view>

namespace pumice {

using Target = schema::TargetT;

/// Returns the profile of this name in lib/Target/profiles, or the host CPU for "llvm". Throws
/// Error for any other name.
Target builtinTarget(std::string_view name);

/// Throws Error unless the text describes a complete and usable target.
Target parseTargetJson(const std::string &json);
std::string printTargetJson(const Target &target);

bool hasFeature(const Target &target, schema::Feature feature);

} // namespace pumice

#endif // PUMICE_TARGET_TARGET_H
