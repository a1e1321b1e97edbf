// The parts of the extension pumice._native. The build generates its Python types from them.

#ifndef PUMICE_BINDINGS_BINDINGS_H
#define PUMICE_BINDINGS_BINDINGS_H

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <cstdint>

namespace pumice::python {

namespace nb = nanobind;

/// Tensors cross as flat arrays of bytes. Take them with `noconvert`, so that none is a copy.
using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using MutableBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Once Python is exiting, it ends a daemon thread that asks for the GIL with pthread_exit, which
/// aborts the process on its way through C++ frames. Such a thread sleeps here instead, as it does
/// by itself from Python 3.14 on.
extern "C" void pumiceTakeGil(PyThreadState *state);

/// Use it in place of nb::gil_scoped_release.
class WithoutGil {
public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;
  ~WithoutGil() { pumiceTakeGil(state); }

private:
  PyThreadState *state = PyEval_SaveThread();
};

using ReleaseGil = nb::call_guard<WithoutGil>;

void bindProcess();
void bindModule(nb::module_ &scope);
void bindCompiler(nb::module_ &scope);
void bindTuning(nb::module_ &scope);
void bindRuntime(nb::module_ &scope);

} // namespace pumice::python

#endif // PUMICE_BINDINGS_BINDINGS_H
