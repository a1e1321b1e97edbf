include "mlir/IR/EnumAttr.td"

// Those before pow take one argument, and those from sqrt to pow take only floats.
def Graph_Function : I32EnumAttr<"Function", "a scalar function", [
  I32EnumAttrCase<"Cast", 0, "cast">,
  I32EnumAttrCase<"Neg", 1, "neg">,
  I32EnumAttrCase<"Abs", 2, "abs">,
  I32EnumAttrCase<"Sqrt", 3, "sqrt">,
  I32EnumAttrCase<"Exp", 4, "exp">,
  I32EnumAttrCase<"Log", 5, "log">,
  I32EnumAttrCase<"Erf", 6, "erf">,
  I32EnumAttrCase<"Tanh", 7, "tanh">,
  I32EnumAttrCase<"Sin", 8, "sin">,
  I32EnumAttrCase<"Cos", 9, "cos">,
  I32EnumAttrCase<"Floor", 10, "floor">,
  I32EnumAttrCase<"Pow", 11, "pow">,
  I32EnumAttrCase<"Add", 12, "add">,
  I32EnumAttrCase<"Sub", 13, "sub">,
  I32EnumAttrCase<"Mul", 14, "mul">,
  I32EnumAttrCase<"Div", 15, "div">,
  I32EnumAttrCase<"Max", 16, "max">,
  I32EnumAttrCase<"Min", 17, "min">,
  I32EnumAttrCase<"Equal", 18, "equal">,
  I32EnumAttrCase<"Less", 19, "less">,
  I32EnumAttrCase<"LessEqual", 20, "less_equal">,
  I32EnumAttrCase<"Select", 21, "select">
]> {
  let cppNamespace = "::pumice::graph";
}
