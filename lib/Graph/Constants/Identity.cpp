#include "pumice/Graph/Constants/Constants.h"

namespace pumice::graph {

Attribute identityOf(WeightOp weight) {
  mlir::Builder b(weight.getContext());
  // Each import makes resources of its own, which borrow the same bytes.
  auto attributesOf = [&](Operation &op) -> Attribute {
    if (auto resource = op.getAttrOfType<DenseResourceElementsAttr>("value"))
      return b.getI64IntegerAttr(reinterpret_cast<intptr_t>(resource.getData().data()));
    return op.getAttrDictionary();
  };
  SmallVector<Attribute> key;
  DenseMap<Value, int64_t> numbers;
  for (Operation &op : *weight.getBody()) {
    Shape operands = llvm::map_to_vector(op.getOperands(), [&](Value v) { return numbers.at(v); });
    key.append({op.getName().getIdentifier(), attributesOf(op), b.getDenseI64ArrayAttr(operands)});
    for (Value result : op.getResults()) {
      key.push_back(TypeAttr::get(result.getType()));
      numbers.try_emplace(result, numbers.size());
    }
  }
  return b.getArrayAttr(key);
}

} // namespace pumice::graph
