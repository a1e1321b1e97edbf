#ifndef PUMICE_GRAPH_ATTR_INTERFACES
#define PUMICE_GRAPH_ATTR_INTERFACES

include "mlir/IR/Interfaces.td"

def Graph_Launcher : AttrInterface<"Launcher"> {
  let cppNamespace = "::pumice::graph";
  let description = "An attribute that makes its function a kernel, which graph.dispatch can run.";
  let methods = [InterfaceMethod<"The types of the arguments that a dispatch gives the kernel.",
    "::llvm::ArrayRef<::mlir::Type>", "dispatchedTypes", (ins "::mlir::func::FuncOp":$kernel)>];
}

#endif // PUMICE_GRAPH_ATTR_INTERFACES
