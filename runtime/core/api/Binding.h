#ifndef PUMICE_CORE_API_BINDING_H
#define PUMICE_CORE_API_BINDING_H

#include "core/api/Model.h"

namespace pumice {

/// An entry point with fixed inputs and outputs. Kernels use the tensors among them in place where
/// the back end can, so a run that fails may have changed the outputs. It must not outlive its
/// model, nor the host's memory that it names.
class Binding {
public:
  /// Throws unless a run could start with these.
  Binding(Model &model, Feeds feeds, std::vector<Output> outputs, size_t entry = 0)
      : model(model), feeds(std::move(feeds)), outputs(std::move(outputs)), entry(entry) {
    auto lock = model.beginCall();
    model.checkRun(this->feeds, this->outputs, entry);
  }

  Model::Types run() const { return model.run(feeds, outputs, entry, Model::Access::InPlace); }
  std::unique_ptr<Submission> submit() const {
    return model.submit(feeds, outputs, entry, Model::Access::InPlace);
  }

private:
  Model &model;
  Feeds feeds;
  std::vector<Output> outputs;
  size_t entry;
};

} // namespace pumice

#endif // PUMICE_CORE_API_BINDING_H
