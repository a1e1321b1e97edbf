// What lies behind the handles of pumice.h.

#ifndef PUMICE_C_HANDLES_H
#define PUMICE_C_HANDLES_H

#include "c/pumice.h"
#include "core/Support.h"
#include "core/api/Binding.h"
#include "core/api/Device.h"

struct PumiceModule {
  std::shared_ptr<pumice::Module> object;
};

struct PumiceDevice {
  std::shared_ptr<pumice::Device> object;
};

struct PumiceModel {
  std::shared_ptr<pumice::Model> object;
  /// Empty if the model has several entry points, and this handle stands for none of them.
  std::optional<size_t> entry;
  std::map<const pumice::schema::PortT *, std::vector<int64_t>> minShapes;
};

struct PumiceState {
  /// The tensors point into these.
  std::vector<std::string> names;
  std::vector<pumice::HostTensor> elements;
  std::vector<PumiceStateTensor> tensors;
};

struct PumiceBinding {
  std::shared_ptr<pumice::Model> model;
  std::unique_ptr<pumice::Binding> object;
  std::vector<PumiceOutput> outputs;
};

struct PumiceSubmission {
  std::shared_ptr<pumice::Model> model;
  std::unique_ptr<pumice::Submission> object;
  std::vector<PumiceOutput> outputs;
  /// After the first wait, the caller may free the memory for the shapes.
  std::unique_ptr<std::once_flag> reporting = std::make_unique<std::once_flag>();
};

struct PumiceTensor {
  std::shared_ptr<pumice::Tensor> object;
};

struct PumiceTimer {
  std::unique_ptr<pumice::Timer> object;
};

namespace pumice::c {

template <typename T>
T *notNull(T *pointer, std::string_view name) {
  if (!pointer)
    fail(Error::Kind::BadInput, name, " is NULL");
  return pointer;
}

template <typename Handle>
auto &unwrap(const Handle *handle) {
  return *notNull(handle, "a handle")->object;
}

} // namespace pumice::c

#endif // PUMICE_C_HANDLES_H
