#ifndef PUMICE_CORE_ERROR_H
#define PUMICE_CORE_ERROR_H

#include <stdexcept>
#include <string>

namespace pumice {

/// Every failure that reaches a user. The message says what, where and what to do.
class Error : public std::runtime_error {
public:
  enum class Kind { BadInput, Unsupported, OutOfMemory, DeviceLost, Internal, Cancelled };

  Error(Kind kind, const std::string &message) : std::runtime_error(message), kind(kind) {}

  Kind getKind() const { return kind; }

private:
  Kind kind;
};

} // namespace pumice

#endif // PUMICE_CORE_ERROR_H
