#include "core/module/Verifier.h"

#include "support/ModuleBuilder.h"

namespace pumice {
namespace {

using schema::PlanT;

schema::EntryT &entryOf(PlanT &plan) { return *plan.entries.back(); }

enum : uint32_t { X, Weight, Image, Y };

/// y = (x + weight + 1) + 1, through an image.
ModuleBuilder makeValid() {
  ModuleBuilder builder;
  builder.addInput("x");
  builder.setWeight(builder.addBuffer(), Floats(4));
  builder.addSum({X, Weight}, builder.addImage());
  builder.addSum({Image}, builder.addOutput("y"));
  return builder;
}

void expectDamaged(const std::string &reason, const std::function<void(PlanT &)> &damage,
                   ModuleBuilder builder = makeValid()) {
  damage(builder.getPlan());
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "damaged", reason));
}

template <typename Enum>
void makeUnknown(Enum &value) {
  value = static_cast<Enum>(static_cast<int>(Enum::MAX) + 1);
}

schema::DispatchT &getLastDispatch(PlanT &plan) { return *plan.steps.back()->action.AsDispatch(); }

/// The plan is skipped if there is another, and refused if it is alone.
void expectSkipped(const std::string &reason, const std::function<void(PlanT &)> &change,
                   ModuleBuilder builder = makeValid()) {
  Plans &plans = builder.getHeader().plans;
  plans.emplace_back(new PlanT(builder.getPlan()))->needs->name = "older";
  change(builder.getPlan());
  std::shared_ptr<Module> module = builder.build();
  ASSERT_EQ(module->getPlans().size(), 1U) << reason;
  EXPECT_EQ(module->getPlans()[0]->needs->name, "older");

  plans.back()->steps[0]->action.Reset();
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "damaged", "no action"));
  plans.pop_back();
  EXPECT_THAT([&] { builder.build(); },
              fails(Unsupported, "later release", "plan for 'test'", reason, "update Pumice"));
}

TEST(Verifier, SkipsAPlanOfALaterRelease) {
  expectSkipped("unknown back end", [](PlanT &plan) { makeUnknown(plan.needs->backend); });
  expectSkipped("unknown GPU family", [](PlanT &plan) { makeUnknown(plan.needs->family); });
  expectSkipped("unknown feature", [](PlanT &plan) {
    makeUnknown(plan.needs->features.emplace_back());
    // A new feature may come with new rules.
    plan.kernels[0]->spirv.clear();
  });
  expectSkipped("matrices of an unknown type", [](PlanT &plan) {
    makeUnknown(plan.needs->matrixShapes.emplace_back(new schema::MatrixShapeT)->accumulator);
  });
  expectSkipped("unknown scope", [](PlanT &plan) { makeUnknown(plan.tensors[Image]->scope); });
  expectSkipped("tensor of an unknown", [](PlanT &plan) { makeUnknown(plan.tensors[X]->type); });
  expectSkipped("port of an unknown",
                [](PlanT &plan) { makeUnknown(entryOf(plan).inputs[0]->type); });
  expectSkipped("kind of binding", [](PlanT &plan) { makeUnknown(plan.kernels[0]->bindings[0]); });
  expectSkipped("kind of step", [](PlanT &plan) {
    plan.steps[0]->action.Reset();
    makeUnknown(plan.steps[0]->action.type);
  });
  expectSkipped(
      "unknown operation", [](PlanT &plan) { makeUnknown(plan.expressions[0]->operation); },
      makeRows());
  expectSkipped(
      "unknown update", [](PlanT &plan) { makeUnknown(plan.states[0]->update); }, makeCache());
}

TEST(Verifier, ChecksEntryPoints) {
  auto expect = [](const std::string &reason, const std::function<void(PlanT &)> &damage) {
    expectDamaged(reason, damage, makeTwoEntries());
  };
  expect("no entry point", [](PlanT &plan) { plan.entries.clear(); });
  expect("'main' is listed twice", [](PlanT &plan) { entryOf(plan).name = "main"; });
  expect("'w' shares its tensor", [](PlanT &plan) { entryOf(plan).inputs[0]->tensor = X; });
  expect("no general case", [](PlanT &plan) { entryOf(plan).specializations.clear(); });
  expect("but the last", [](PlanT &plan) { entryOf(plan).specializations[0]->guard = 0; });
  expect("missing expression", [](PlanT &plan) {
    entryOf(plan).specializations[0]->guard = 0;
    entryOf(plan).specializations.emplace_back(new schema::SpecializationT{.firstStep = 3});
  });
  expect("out of order", [](PlanT &plan) { entryOf(plan).specializations[0]->firstStep = 1; });
  expect("out of order", [](PlanT &plan) { entryOf(plan).specializations[0]->steps = UINT32_MAX; });
  expect("belong to no entry", [](PlanT &plan) { entryOf(plan).specializations[0]->steps = 0; });
  expect("governs too many", [](PlanT &plan) {
    plan.expressions.emplace_back(new schema::ExpressionT);
    plan.steps[1]->action.Set(schema::BranchT{.steps = 1});
  });
}

TEST(Verifier, ChecksTensors) {
  expectDamaged("image of int32", [](PlanT &plan) { plan.tensors[Image]->type = DataType::I32; });
  expectDamaged("16 bytes for the texels", [](PlanT &plan) { plan.tensors[Image]->width = 2; });
  expectDamaged("0 bytes for the texels",
                [](PlanT &plan) { plan.tensors[Image]->bytes = plan.tensors[Image]->layers = 0; });
  expectDamaged("misaligned", [](PlanT &plan) { plan.tensors[Weight]->weightOffset = 4; });
  expectDamaged("outside the weights", [](PlanT &plan) { plan.tensors[Weight]->bytes = 17; });
  expectDamaged("outside the weights", [](PlanT &plan) {
    plan.tensors[Weight]->weightOffset = UINT64_MAX - 255;
    plan.tensors[Weight]->bytes = 256;
  });
}

TEST(Verifier, ChecksPorts) {
  expectDamaged("'x' is listed twice", [](PlanT &plan) {
    entryOf(plan).inputs.emplace_back(new schema::PortT(*entryOf(plan).inputs[0]));
  });
  expectDamaged("impossible type", [](PlanT &plan) { entryOf(plan).inputs[0]->shape = {-4}; });
  expectDamaged("larger than its tensor",
                [](PlanT &plan) { entryOf(plan).outputs[0]->shape = {5}; });
  expectDamaged("'y' names a missing tensor",
                [](PlanT &plan) { entryOf(plan).outputs[0]->tensor = Y + 1; });
  expectDamaged("'y' shares its tensor", [](PlanT &plan) { entryOf(plan).outputs[0]->tensor = X; });
  expectDamaged("image or a weight", [](PlanT &plan) { entryOf(plan).outputs[0]->tensor = Image; });
  expectDamaged("image or a weight", [](PlanT &plan) { entryOf(plan).inputs[0]->tensor = Weight; });
}

TEST(Verifier, ChecksStates) {
  auto expect = [](const std::string &reason, const std::function<void(PlanT &)> &damage) {
    expectDamaged(reason, damage, makeRunningSum());
  };
  auto stateOf = [](PlanT &plan) -> schema::TensorT & {
    return *plan.tensors[plan.states[0]->tensor];
  };
  expect("'sum' is listed twice",
         [](PlanT &plan) { plan.states.emplace_back(new schema::StateT(*plan.states[0])); });
  expect("'sum' names a missing tensor", [](PlanT &plan) { plan.states[0]->tensor = 9; });
  expect("'sum' names a missing tensor", [](PlanT &plan) { entryOf(plan).carries[0]->next = 9; });
  expect("'sum' shares its tensor", [](PlanT &plan) { entryOf(plan).carries[0]->next = X; });
  expect("not of whole words", [&](PlanT &plan) { stateOf(plan).bytes = 18; });
  expect("not buffers of one size", [&](PlanT &plan) { stateOf(plan).bytes = 32; });
  expect("writes tensor",
         [](PlanT &plan) { getLastDispatch(plan).tensors[1] = plan.states[0]->tensor; });
  expect("cache without a length",
         [](PlanT &plan) { plan.states[0]->update = schema::Update::Append; });
  expect("replaces a missing state", [](PlanT &plan) { entryOf(plan).carries[0]->state = 1; });
  expect("an axis that it lacks", [](PlanT &plan) { plan.states[0]->elementType = DataType::F32; });
}

TEST(Verifier, ChecksTheLength) {
  auto expect = [](const std::string &reason, const std::function<void(PlanT &)> &damage) {
    expectDamaged(reason, damage, makeCache());
  };
  expect("a length that no cache has", [](PlanT &plan) { plan.states.clear(); });
  expect("length names a missing variable",
         [](PlanT &plan) { entryOf(plan).lengths[0]->variable = 9; });
  expect("length names a missing expression",
         [](PlanT &plan) { entryOf(plan).lengths[0]->next = 99; });
  expect("impossible range", [](PlanT &plan) { plan.variables[0]->min = 1; });
  expect("impossible range", [](PlanT &plan) { plan.variables[0]->max = UINT32_MAX; });
  for (uint32_t variable : {0, 1})
    expect("a step changes its length",
           [&](PlanT &plan) { plan.steps[0]->action.Set(schema::AssignT{.variable = variable}); });

  ModuleBuilder builder = makeCache();
  Plans &plans = builder.getHeader().plans;
  plans.push_back(std::make_unique<PlanT>(builder.getPlan()));
  plans.back()->states[0]->name = "other";
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "different ports"));
}

TEST(Verifier, ChecksKernels) {
  expectDamaged("not SPIR-V", [](PlanT &plan) { plan.kernels[0]->spirv.clear(); });
  expectDamaged("not SPIR-V", [](PlanT &plan) { plan.kernels[0]->spirv[0] = 0; });
  expectDamaged("no threads", [](PlanT &plan) { plan.kernels[0]->workgroupSize = 0; });
  expectDamaged("fill its subgroups", [](PlanT &plan) { plan.kernels[0]->subgroupSize = 32; });
}

TEST(Verifier, ChecksDispatches) {
  auto binding = [](std::vector<uint32_t> tensors) {
    return [tensors = std::move(tensors)](PlanT &plan) { getLastDispatch(plan).tensors = tensors; };
  };
  expectDamaged("missing kernel", [](PlanT &plan) { getLastDispatch(plan).kernel = 2; });
  expectDamaged("1 tensors for 2 bindings", binding({Image}));
  expectDamaged("step 1 names a missing tensor", binding({Image, Y + 1}));
  expectDamaged("Buffer as SampledImage", binding({X, Y}));
  expectDamaged("Texture as WriteBuffer", binding({Image, Image}));
  expectDamaged("a weight or an input", binding({Image, Weight}));
  expectDamaged("a weight or an input", binding({Image, X}));
  expectDamaged("empty tensor", [](PlanT &plan) { plan.tensors[Weight]->bytes = 0; });
}

TEST(Verifier, ChecksThatPlansAgree) {
  ModuleBuilder builder = makeValid();
  Plans &plans = builder.getHeader().plans;
  plans.push_back(std::make_unique<PlanT>(builder.getPlan()));
  EXPECT_EQ(builder.build()->getPlans().size(), 2U);
  entryOf(*plans.back()).outputs[0]->shape = {2, 2};
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "different ports"));
  plans.clear();
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "no plan"));
}

TEST(Verifier, RefusesSizesThatNoRecordHolds) {
  expectDamaged("too many dimensions", [](PlanT &plan) {
    plan.tensors[X]->shape.assign(9, 1);
    plan.kernels[0]->bindings[0] = BindingKind::Sizes;
  });
  expectDamaged("too many tensors",
                [](PlanT &plan) { plan.kernels[0]->bindings.assign(13, BindingKind::Sizes); });
}

void expectDamagedRows(const std::string &reason,
                       const std::function<void(ModuleBuilder &, PlanT &)> &damage) {
  ModuleBuilder builder = makeRows();
  damage(builder, builder.getPlan());
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "damaged", reason));
}

constexpr uint32_t kMissing = 1000;

TEST(Verifier, ChecksExpressions) {
  using enum schema::Operation;
  expectDamagedRows("empty range", [](auto &, PlanT &plan) { plan.variables[0]->min = 5; });
  for (int64_t variable : {-1, 1})
    expectDamagedRows("missing variable",
                      [=](auto &, PlanT &plan) { plan.expressions[0]->value = variable; });
  expectDamagedRows("come before it", [](ModuleBuilder &builder, PlanT &plan) {
    builder.apply(Add, 0, plan.expressions.size());
  });
  expectDamagedRows("come before it",
                    [](ModuleBuilder &builder, auto &) { builder.apply(Min, kMissing, 0); });
}

TEST(Verifier, ChecksExtents) {
  expectDamagedRows("1 extents for 0", [](auto &, PlanT &plan) { plan.tensors[0]->extents = {0}; });
  expectDamagedRows("1 extents for 2",
                    [](auto &, PlanT &plan) { entryOf(plan).inputs[0]->extents = {0}; });
  expectDamagedRows("'y' names a missing expression",
                    [](auto &, PlanT &plan) { entryOf(plan).outputs[0]->extents[0] = kMissing; });
  expectDamagedRows("'x' has a wrong bound",
                    [](auto &, PlanT &plan) { plan.variables[0]->max = 5; });
  expectDamagedRows("'y' has a wrong bound", [](ModuleBuilder &builder, auto &) {
    builder.setRows("y", builder.addConstant(3));
  });
  expectDamagedRows("neither a constant nor a variable", [](ModuleBuilder &builder, auto &) {
    builder.setRows("x", builder.apply(schema::Operation::Min, 0, 0));
  });
  expectDamagedRows("different ports", [](ModuleBuilder &builder, PlanT &plan) {
    builder.getHeader().plans.emplace_back(new PlanT(plan))->variables[0]->min = 2;
  });
}

TEST(Verifier, ChecksGridsAndOffsets) {
  using schema::DispatchT;
  for (auto field : {&DispatchT::groups, &DispatchT::operations, &DispatchT::traffic})
    expectDamagedRows("missing expression",
                      [=](auto &, PlanT &plan) { getLastDispatch(plan).*field = kMissing; });
  expectDamagedRows("no workgroups",
                    [](auto &, PlanT &plan) { getLastDispatch(plan).groupsX = 0; });

  auto offsetting = [](const std::vector<uint64_t> &offsets) {
    return [=](PlanT &plan) {
      plan.needs->limits = std::make_unique<schema::LimitsT>();
      plan.needs->limits->storageBufferBytes = 256;
      plan.tensors[Y]->bytes = 512;
      getLastDispatch(plan).offsets = offsets;
    };
  };
  expectDamaged("states no size", [](PlanT &plan) { getLastDispatch(plan).offsets = {0, 0}; });
  expectDamaged("1 offsets for 2 bindings", offsetting({0}));
  expectDamaged("impossible offset 128", offsetting({0, 128}));
  expectDamaged("impossible offset 512", offsetting({0, 512}));
  expectDamaged("impossible offset 256", offsetting({256, 0}));
}

template <typename Action>
void expectDamagedStep(const std::string &reason, const Action &action) {
  ModuleBuilder builder = makeValid();
  builder.addVariable(0, 1);
  uint32_t small = builder.addBuffer();
  *builder.getPlan().tensors[small] = {.type = DataType::I64, .bytes = 4};
  builder.addStep(action);
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "damaged", "step 2", reason));
}

TEST(Verifier, ChecksTheOtherSteps) {
  using schema::AssignT, schema::BranchT, schema::CheckT, schema::CopyT, schema::LoopT,
      schema::ReadSizeT;
  expectDamagedStep("missing tensor", CopyT{.source = kMissing, .target = Y});
  expectDamagedStep("missing tensor", CopyT{.target = kMissing});
  expectDamagedStep("for a buffer", CopyT{.source = Image, .target = Y});
  expectDamagedStep("a weight or an input", CopyT{.source = Y, .target = Weight});
  expectDamagedStep("to itself", CopyT{.source = Y, .target = Y});
  expectDamagedStep("missing expression", CopyT{.target = Y, .bytes = kMissing});
  expectDamagedStep("missing expression", CopyT{.target = Y, .offset = kMissing});
  expectDamagedStep("missing tensor", ReadSizeT{.tensor = kMissing});
  expectDamagedStep("16 bytes of float32", ReadSizeT{.tensor = Y});
  expectDamagedStep("4 bytes of int64", ReadSizeT{.tensor = Y + 1});
  expectDamagedStep("missing variable", AssignT{.variable = 1});
  expectDamagedStep("missing expression", AssignT{.value = kMissing});
  expectDamagedStep("missing expression", CheckT{.condition = kMissing, .message = "text"});
  expectDamagedStep("missing expression", BranchT{.condition = kMissing});
  expectDamagedStep("missing expression", LoopT{.condition = kMissing});
  expectDamagedStep("too many steps", BranchT{.steps = UINT32_MAX});
  expectDamagedStep("changes no variable", LoopT{});
}

TEST(Verifier, ChecksCountedLoops) {
  auto expectDamagedLoop = [](const char *message, auto body) {
    expectDamagedRows(message, [&](ModuleBuilder &builder, auto &) {
      size_t loop = builder.getPlan().steps.size() + 1;
      builder.addCountedLoop(builder.addConstant(3), [&](uint32_t) { body(builder); });
      builder.getPlan().steps[loop]->action.AsLoop()->counted = true;
    });
  };
  expectDamagedLoop("out of place", [](ModuleBuilder &builder) { builder.addBranch(0, [] {}); });
  expectDamagedLoop("neither carries nor stacks", [](ModuleBuilder &builder) {
    uint32_t stack = builder.addBuffer(), row = builder.addSum({stack}, builder.addBuffer());
    builder.addStep(schema::CopyT{.source = row, .target = stack});
  });
}

TEST(Verifier, ChecksNesting) {
  expectDamagedRows("step 2 governs too many", [](ModuleBuilder &builder, auto &) {
    for (uint32_t steps : {1, 1, 0})
      builder.addStep(schema::BranchT{.steps = steps});
  });
  expectDamagedRows("more than 64 deep", [](ModuleBuilder &builder, auto &) {
    for (uint32_t steps = 66; steps-- > 0;)
      builder.addStep(schema::BranchT{.steps = steps});
  });
  expectDamagedRows("outside the branch or loop", [](ModuleBuilder &builder, auto &) {
    uint32_t image = builder.addImage();
    builder.addBranch(0, [&] { builder.addSum({}, image); });
    builder.addSum({image}, builder.addBuffer());
  });
}

} // namespace
} // namespace pumice
