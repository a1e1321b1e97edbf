include "mlir/IR/EnumAttr.td"

// The scalar functions of element-wise ops and reductions. Their order matters: the functions before
// pow take one argument, those from sqrt to pow take only floats, and those from bit_and to
// shift_right take only integers.
//
// - round rounds ties to even.
// - A shift by the type's width or more gives 0.
// - max and min give NaN if either argument is NaN.
// - dot takes two i32, and sums the products of the first one's four unsigned bytes with the second
//   one's four signed bytes. For signed_dot, the bytes of both are signed.
def Graph_Function : I32EnumAttr<"Function", "a scalar function", [
  I32EnumAttrCase<"Cast", 0, "cast">,
  I32EnumAttrCase<"Bitcast", 1, "bitcast">,
  I32EnumAttrCase<"Neg", 2, "neg">,
  I32EnumAttrCase<"Abs", 3, "abs">,
  I32EnumAttrCase<"Sqrt", 4, "sqrt">,
  I32EnumAttrCase<"Exp", 5, "exp">,
  I32EnumAttrCase<"Log", 6, "log">,
  I32EnumAttrCase<"Erf", 7, "erf">,
  I32EnumAttrCase<"Tanh", 8, "tanh">,
  I32EnumAttrCase<"Sin", 9, "sin">,
  I32EnumAttrCase<"Cos", 10, "cos">,
  I32EnumAttrCase<"Floor", 11, "floor">,
  I32EnumAttrCase<"Round", 12, "round">,
  I32EnumAttrCase<"Pow", 13, "pow">,
  I32EnumAttrCase<"Add", 14, "add">,
  I32EnumAttrCase<"Sub", 15, "sub">,
  I32EnumAttrCase<"Mul", 16, "mul">,
  I32EnumAttrCase<"Div", 17, "div">,
  I32EnumAttrCase<"Max", 18, "max">,
  I32EnumAttrCase<"Min", 19, "min">,
  I32EnumAttrCase<"BitAnd", 20, "bit_and">,
  I32EnumAttrCase<"BitOr", 21, "bit_or">,
  I32EnumAttrCase<"BitXor", 22, "bit_xor">,
  I32EnumAttrCase<"ShiftLeft", 23, "shift_left">,
  I32EnumAttrCase<"ShiftRight", 24, "shift_right">,
  I32EnumAttrCase<"Equal", 25, "equal">,
  I32EnumAttrCase<"Less", 26, "less">,
  I32EnumAttrCase<"LessEqual", 27, "less_equal">,
  I32EnumAttrCase<"Select", 28, "select">,
  I32EnumAttrCase<"Dot", 29, "dot">,
  I32EnumAttrCase<"SignedDot", 30, "signed_dot">
]> {
  let cppNamespace = "::pumice::graph";
}
