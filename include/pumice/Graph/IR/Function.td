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
defvar functions = [
  ["Cast", "cast"], ["Bitcast", "bitcast"], ["Neg", "neg"], ["Abs", "abs"], ["Sqrt", "sqrt"],
  ["Exp", "exp"], ["Log", "log"], ["Erf", "erf"], ["Tanh", "tanh"], ["Sin", "sin"], ["Cos", "cos"],
  ["Floor", "floor"], ["Round", "round"], ["Pow", "pow"], ["Add", "add"], ["Sub", "sub"],
  ["Mul", "mul"], ["Div", "div"], ["Max", "max"], ["Min", "min"], ["BitAnd", "bit_and"],
  ["BitOr", "bit_or"], ["BitXor", "bit_xor"], ["ShiftLeft", "shift_left"],
  ["ShiftRight", "shift_right"], ["Equal", "equal"], ["Less", "less"], ["LessEqual", "less_equal"],
  ["Select", "select"], ["Dot", "dot"], ["SignedDot", "signed_dot"]];

def Graph_Function : I32EnumAttr<"Function", "a scalar function",
    !foreach(i, !range(functions), I32EnumAttrCase<functions[i][0], i, functions[i][1]>)> {
  let cppNamespace = "::pumice::graph";
}
