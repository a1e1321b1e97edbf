include "mlir/IR/EnumAttr.td"
// The build lists the names in Functions.def here, as `tabulated`.
include "pumice/Graph/IR/FunctionNames.td"

// These three mix types, so they have code of their own and no row in the table.
defvar functions = [["Cast", "cast"], ["Bitcast", "bitcast"], ["Select", "select"]] # tabulated;

def Graph_Function : I32EnumAttr<"Function", "a scalar function",
    !foreach(i, !range(functions), I32EnumAttrCase<functions[i][0], i, functions[i][1]>)> {
  let cppNamespace = "::pumice::graph";
}
