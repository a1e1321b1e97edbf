#ifndef PUMICE_TEST_SUPPORT_MODULEBUILDER_H
#define PUMICE_TEST_SUPPORT_MODULEBUILDER_H

#include "core/module/Module.h"
#include "support/Testing.h"

namespace pumice {

struct Extent {
  uint32_t width = 1;
  uint32_t height = 1;
  uint32_t layers = 1;

  size_t countFloats() const { return size_t{4} * width * height * layers; }
};

/// Builds modules whose tensors all hold the texels of one extent, in buffers or in images. Tensors
/// are named by their indices.
class ModuleBuilder {
public:
  struct Variable {
    uint32_t index;
    /// The index of the expression that reads this variable.
    uint32_t value;
  };

  explicit ModuleBuilder(Extent extent = {});

  /// Starts another entry point. The first is named "main".
  void addEntry(std::string name);
  /// The steps since the last such call run only if the guard holds. Later ones run otherwise.
  void endSpecialization(uint32_t guard);

  uint32_t addBuffer();
  uint32_t addImage(DataType type = DataType::F32);
  uint32_t addInput(std::string name);
  uint32_t addOutput(std::string name);

  /// These return the tensor. A cache has room for one row more than `length` allows.
  uint32_t addState(std::string name, uint32_t tensor, uint32_t next);
  uint32_t addCache(std::string name, uint32_t tensor, Variable length, uint32_t nextLength);

  /// Makes a weight of the tensor.
  template <typename T>
  uint32_t setWeight(uint32_t tensor, const std::vector<T> &values) {
    appendWeight(tensor, std::as_bytes(std::span(values)));
    return tensor;
  }

  /// Adds a step that sets `result` to 1 plus the sum of the operands, and returns `result`.
  uint32_t addSum(std::vector<uint32_t> operands, uint32_t result);
  void addDispatch(const schema::KernelT &kernel, std::vector<uint32_t> tensors, Extent grid = {});

  // Expressions are named by their indices too.

  Variable addVariable(uint32_t min, uint32_t max, std::string name = "");
  uint32_t addConstant(int64_t value);
  uint32_t apply(schema::Operation operation, uint32_t left, uint32_t right);
  /// Gives the port of this name the shape [rows, 4].
  void setRows(std::string_view name, uint32_t rows);

  template <typename Action>
  Action &addStep(Action action) {
    schema::ActionUnion &step = getPlan().steps.emplace_back(new schema::StepT)->action;
    step.Set(std::move(action));
    ++getEntry().specializations.back()->steps;
    return *static_cast<Action *>(step.value);
  }

  /// For a module of one entry point, without specializations.
  void clearSteps();

  /// These add a branch or a loop around the steps that `body` adds.
  void addBranch(uint32_t condition, const std::function<void()> &body);
  void addLoop(uint32_t condition, const std::function<void()> &body);
  void addCountedLoop(uint32_t count, const std::function<void(uint32_t round)> &body);

  schema::ModuleT &getHeader() { return header; }
  schema::PlanT &getPlan() { return *header.plans.front(); }
  /// The entry point that is being built.
  schema::EntryT &getEntry() { return *getPlan().entries.back(); }

  std::vector<std::byte> serialize() const;
  std::shared_ptr<Module> build() const;

private:
  uint32_t addPort(Ports &ports, std::string name);
  uint32_t countSteps(const std::function<void()> &body);
  void appendWeight(uint32_t tensor, std::span<const std::byte> bytes);

  Extent extent;
  schema::ModuleT header;
  std::vector<std::byte> weights;
};

std::shared_ptr<Module> readModule(std::span<const std::byte> file);

/// y = x + steps, through a chain of tensors in which every second one is an image.
ModuleBuilder makeChain(size_t steps, Extent extent = {});

/// y = x + 1, for an x of n = 1..4 rows of four floats.
ModuleBuilder makeRows();

/// Its state "sum" grows by x + 1 in each run, and y is one more than the new sum.
ModuleBuilder makeRunningSum();

/// It has the entry point of makeRunningSum, and "peek", whose z is that sum plus w + 1.
ModuleBuilder makeTwoEntries();

/// Its state "rows" accumulates up to 8 rows of x, n = 1..8 at a time, and y is all of them plus 1.
ModuleBuilder makeCache();

} // namespace pumice

#endif // PUMICE_TEST_SUPPORT_MODULEBUILDER_H
