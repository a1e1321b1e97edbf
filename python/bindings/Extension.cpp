// The extension's entry point, and the way from pumice::Error to Python's exceptions.

#include "Bindings.h"
#include "core/Error.h"

namespace pumice::python {
namespace {

const char *getClassName(Error::Kind kind) {
  switch (kind) {
  case Error::Kind::BadInput:
    return "BadInputError";
  case Error::Kind::Unsupported:
    return "UnsupportedError";
  case Error::Kind::OutOfMemory:
    return "OutOfMemoryError";
  case Error::Kind::DeviceLost:
    return "DeviceLostError";
  case Error::Kind::Cancelled:
    return "CancelledError";
  case Error::Kind::Internal:
    break;
  }
  return "Error";
}

void raise(Error::Kind kind, const char *message) {
  nb::object type = nb::module_::import_("pumice._errors").attr(getClassName(kind));
  // Unlike PyErr_SetString, this takes a message that is not valid UTF-8.
  PyErr_Format(type.ptr(), "%s", message);
}

void translate(const std::exception_ptr &exception, void *) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error &error) {
    raise(error.getKind(), error.what());
  } catch (const std::bad_alloc &) {
    raise(Error::Kind::OutOfMemory, "the host is out of memory");
  }
}

} // namespace
} // namespace pumice::python

NB_MODULE(_native, scope) {
  using namespace pumice::python;
  // Python need not free objects that are alive at exit, so nanobind's leak warnings would be
  // false.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bindProcess();
  bindModule(scope);
  bindCompiler(scope);
  bindTuning(scope);
  bindRuntime(scope);
}
