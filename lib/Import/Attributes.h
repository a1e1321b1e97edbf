#ifndef PUMICE_LIB_IMPORT_ATTRIBUTES_H
#define PUMICE_LIB_IMPORT_ATTRIBUTES_H

#include "Node.h"

namespace pumice::onnx {

/// Refuses the node if it has an attribute that its rule did not read, unless that attribute cannot
/// change the result. So an attribute that a later ONNX release adds is never silently ignored.
void refuseUnreadAttributes(graph::OnnxOp op, const Node &n);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_ATTRIBUTES_H
