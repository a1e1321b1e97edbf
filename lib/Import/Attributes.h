#ifndef PUMICE_LIB_IMPORT_ATTRIBUTES_H
#define PUMICE_LIB_IMPORT_ATTRIBUTES_H

#include "Node.h"

namespace pumice::onnx {

/// Once a rule has run, refuses an attribute that it did not read, unless that cannot change the
/// result. So what a later release adds to an operator is never ignored.
void refuseUnreadAttributes(graph::OnnxOp op, const Node &n);

} // namespace pumice::onnx

#endif // PUMICE_LIB_IMPORT_ATTRIBUTES_H
