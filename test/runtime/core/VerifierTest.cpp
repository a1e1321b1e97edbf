#include "core/Verifier.h"

#include "support/ModuleBuilder.h"

namespace pumice {
namespace {

using schema::PlanT;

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

void expectDamaged(const std::string &reason, const std::function<void(PlanT &)> &damage) {
  ModuleBuilder builder = makeValid();
  damage(builder.getPlan());
  EXPECT_THAT([&] { builder.build(); }, fails(BadInput, "damaged", reason));
}

template <typename Enum>
void makeUnknown(Enum &value) {
  value = static_cast<Enum>(static_cast<int>(Enum::MAX) + 1);
}

schema::DispatchT &getLastDispatch(PlanT &plan) { return *plan.steps.back()->action.AsDispatch(); }

TEST(Verifier, ChecksEnums) {
  expectDamaged("unknown back end", [](PlanT &plan) { makeUnknown(plan.needs->backend); });
  expectDamaged("unknown GPU family", [](PlanT &plan) { makeUnknown(plan.needs->family); });
  expectDamaged("unknown feature",
                [](PlanT &plan) { makeUnknown(plan.needs->features.emplace_back()); });
  expectDamaged("matrices of an unknown type", [](PlanT &plan) {
    makeUnknown(plan.needs->matrixShapes.emplace_back(new schema::MatrixShapeT)->accumulator);
  });
  expectDamaged("unknown scope", [](PlanT &plan) { makeUnknown(plan.tensors[Image]->scope); });
  expectDamaged("0 has an unknown type", [](PlanT &plan) { makeUnknown(plan.tensors[X]->type); });
  expectDamaged("'x' has an unknown type", [](PlanT &plan) { makeUnknown(plan.inputs[0]->type); });
  expectDamaged("unknown kind", [](PlanT &plan) { makeUnknown(plan.kernels[0]->bindings[0]); });
  expectDamaged("unknown action", [](PlanT &plan) { plan.steps[0]->action.Reset(); });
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
  expectDamaged("'x' is listed twice",
                [](PlanT &plan) { plan.inputs.emplace_back(new schema::PortT(*plan.inputs[0])); });
  expectDamaged("impossible type", [](PlanT &plan) { plan.inputs[0]->shape = {-4}; });
  expectDamaged("larger than its tensor", [](PlanT &plan) { plan.outputs[0]->shape = {5}; });
  expectDamaged("'y' names a missing tensor", [](PlanT &plan) { plan.outputs[0]->tensor = Y + 1; });
  expectDamaged("'y' shares its tensor", [](PlanT &plan) { plan.outputs[0]->tensor = X; });
  expectDamaged("image or a weight", [](PlanT &plan) { plan.outputs[0]->tensor = Image; });
  expectDamaged("image or a weight", [](PlanT &plan) { plan.inputs[0]->tensor = Weight; });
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
  plans.back()->outputs[0]->shape = {2, 2};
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

} // namespace
} // namespace pumice
