// The activation functions that recurrent and fused operators can name.

#ifndef PUMICE_LIB_IMPORT_FORMULAS_ACTIVATION_H
#define PUMICE_LIB_IMPORT_FORMULAS_ACTIVATION_H

#include "../Node.h"

namespace pumice::onnx {

inline Tensor leak(Tensor x, graph::Operand slope) { return select(less(x, 0.0), x * slope, x); }

/// A function of each element, with the values of its parameters.
struct Activation {
  struct Parameter {
    StringRef name;
    double value;
  };
  Tensor (*formula)(Tensor x, double first, double second);
  SmallVector<Parameter, 2> parameters;

  /// Has the default parameters. Case does not matter.
  static Activation named(StringRef name);
  /// Has the parameters that the node gives, in attributes whose names have this prefix.
  static Activation read(const Node &n, StringRef name, StringRef prefix = "");
  /// Takes a parameter off the front of a list, if it has that parameter and the list has a value.
  void set(size_t position, ArrayRef<double> &values);
  Tensor operator()(Tensor x) const;
};

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_FORMULAS_ACTIVATION_H
