// The activation functions that recurrent and fused operators select by name.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_ACTIVATION_H
#define PUMICE_LIB_IMPORT_FORMULAS_ACTIVATION_H

#include "../Node.h"

namespace pumice::onnx {

inline Tensor leak(Tensor x, graph::Operand slope) { return select(less(x, 0.0), x * slope, x); }

/// An element-wise function, with the values of its parameters.
struct Activation {
  struct Parameter {
    StringRef name;
    double value;
  };
  Tensor (*formula)(Tensor x, double first, double second);
  SmallVector<Parameter, 2> parameters;

  /// Returns the activation with its default parameters. The name is not case-sensitive.
  static Activation named(StringRef name);
  /// Returns the activation with parameters from the node's attributes, whose names start with
  /// `prefix`.
  static Activation read(const Node &n, StringRef name, StringRef prefix = "");
  /// Sets a parameter to the first of `values`, and removes that value. Does nothing if the
  /// activation has no such parameter or the list is empty.
  void set(size_t position, ArrayRef<double> &values);
  Tensor operator()(Tensor x) const;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ACTIVATION_H
