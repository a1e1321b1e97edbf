// One subgroup loads each type of fragment from a matrix of 16 lines of 8 words, all different.
// Each thread packs its elements into words again and stores them, and the host compares them with
// the layout that the compiler assumes.

#include "vulkan/pipeline/FragmentProbe.h"

#include "vulkan/memory/Barriers.h"
#include "vulkan/memory/Buffer.h"

#include <cstring>

namespace pumice::vulkan {
namespace {

using schema::DataType;

constexpr uint32_t kThreads = 32, kLineWords = 8, kMatrixWords = 16 * kLineWords;

/// The values of SPIR-V's CooperativeMatrixUse.
enum Use : uint32_t { Lhs, Rhs, Sums };

struct Fragment {
  Use use;
  uint32_t bits;
  bool isFloat;

  uint32_t countWords() const { return use == Rhs ? 2 : 4; }
  /// The position in the matrix of a thread's word. An rhs has a line for each column.
  uint32_t locate(uint32_t thread, uint32_t word) const {
    uint32_t quad = thread / 4, member = thread % 4;
    return (quad + word / 2 * 8) * kLineWords +
           (use == Sums ? member * 2 + word % 2 : member + word % 2 * 4);
  }
};

constexpr Fragment kFragments[] = {{Lhs, 16, true}, {Rhs, 16, true}, {Sums, 32, true},
                                   {Lhs, 8, false}, {Rhs, 8, false}, {Sums, 32, false}};
/// The matrix comes first in the buffer, and then at most as many words for each fragment.
using Words = std::array<uint32_t, kMatrixWords * (1 + std::size(kFragments))>;

/// SPIR-V's opcodes.
// clang-format off
enum Op : uint32_t {
  Extension = 10, MemoryModel = 14, EntryPoint = 15, ExecutionMode = 16, Capability = 17,
  TypeVoid = 19, TypeInt = 21, TypeFloat = 22, TypeVector = 23, TypeRuntimeArray = 29,
  TypeStruct = 30, TypePointer = 32, TypeFunction = 33, Constant = 43, Function = 54,
  FunctionEnd = 56, Variable = 59, Load = 61, Store = 62, AccessChain = 65, Decorate = 71,
  MemberDecorate = 72, CompositeConstruct = 80, CompositeExtract = 81, Bitcast = 124, IAdd = 128,
  Label = 248, Return = 253, TypeMatrix = 4456, MatrixLoad = 4457,
};
// clang-format on

class Assembler {
public:
  using List = std::vector<uint32_t>;

  List run() {
    // Shader, Float16, Int8, GroupNonUniform, VulkanMemoryModel and CooperativeMatrixKHR.
    for (uint32_t capability : {1, 9, 39, 61, 5345, 6022})
      add(header, Capability, {capability});
    for (const char *extension : {"SPV_KHR_cooperative_matrix", "SPV_KHR_vulkan_memory_model"})
      add(header, Extension, spell(extension));
    add(header, MemoryModel, {/*Logical*/ 0, /*Vulkan*/ 3});

    constexpr uint32_t kInput = 1, kStorageBuffer = 12;
    uint32_t array = declare(TypeRuntimeArray, {wordType}), block = declare(TypeStruct, {array});
    uint32_t id = define(globals, Variable, declare(TypePointer, {kInput, wordType}), {kInput});
    buffer = define(globals, Variable, declare(TypePointer, {kStorageBuffer, block}), //
                    {kStorageBuffer});
    pointerType = declare(TypePointer, {kStorageBuffer, wordType});
    uint32_t none = declare(TypeVoid, {});
    uint32_t main = define(body, Function, none, {0, declare(TypeFunction, {none})});
    add(header, EntryPoint, {/*GLCompute*/ 5, main, spell("main")[0], 0, id});
    add(header, ExecutionMode, {main, /*LocalSize*/ 17, kThreads, 1, 1});
    add(header, Decorate, {id, /*BuiltIn*/ 11, /*SubgroupLocalInvocationId*/ 41});
    add(header, Decorate, {buffer, /*DescriptorSet*/ 34, 0});
    add(header, Decorate, {buffer, /*Binding*/ 33, 0});
    add(header, Decorate, {array, /*ArrayStride*/ 6, 4});
    add(header, Decorate, {block, /*Block*/ 2});
    add(header, MemberDecorate, {block, 0, /*Offset*/ 35, 0});

    add(body, Label, {nextId++});
    uint32_t thread = define(body, Load, wordType, {id}), start = 0;
    for (const Fragment &fragment : kFragments)
      copy(fragment, thread, start += kMatrixWords);
    add(body, Return, {});
    add(body, FunctionEnd, {});

    List words = {/*magic*/ 0x7230203, /*version*/ 0x10300, 0, nextId, 0};
    for (const List &section : {header, globals, body})
      words.insert(words.end(), section.begin(), section.end());
    return words;
  }

private:
  void copy(const Fragment &fragment, uint32_t thread, uint32_t start) {
    auto [use, bits, isFloat] = fragment;
    uint32_t perWord = 32 / bits, across = kLineWords * perWord;
    uint32_t element = isFloat ? declare(TypeFloat, {bits}) : declare(TypeInt, {bits, 1});
    uint32_t type =
        declare(TypeMatrix, {element, constant(/*Subgroup*/ 3), constant(use == Rhs ? across : 16),
                             constant(use == Rhs ? 8 : across), constant(use)});
    uint32_t matrix =
        define(body, MatrixLoad, type,
               {pointTo(constant(0)), constant(/*ColumnMajor*/ use == Rhs), constant(kLineWords)});
    for (uint32_t word = 0; word < fragment.countWords(); ++word) {
      List parts;
      for (uint32_t part = 0; part < perWord; ++part)
        parts.push_back(define(body, CompositeExtract, element, {matrix, word * perWord + part}));
      if (perWord > 1)
        parts = {define(body, CompositeConstruct, declare(TypeVector, {element, perWord}), parts)};
      uint32_t at = define(body, IAdd, wordType, {thread, constant(start + word * kThreads)});
      add(body, Store, {pointTo(at), define(body, Bitcast, wordType, parts)});
    }
  }

  static List spell(std::string_view text) {
    List words(text.size() / 4 + 1);
    std::memcpy(words.data(), text.data(), text.size());
    return words;
  }

  static void add(List &section, Op op, const List &operands) {
    section.push_back(static_cast<uint32_t>(operands.size() + 1) << 16 | op);
    section.insert(section.end(), operands.begin(), operands.end());
  }

  uint32_t define(List &section, Op op, uint32_t type, List operands) {
    operands.insert(operands.begin(), {type, nextId});
    add(section, op, operands);
    return nextId++;
  }

  /// SPIR-V allows only one declaration of each type.
  uint32_t declare(Op op, List operands) {
    auto [entry, isNew] = types.try_emplace({op, operands}, nextId);
    if (isNew) {
      operands.insert(operands.begin(), nextId++);
      add(globals, op, operands);
    }
    return entry->second;
  }

  uint32_t constant(uint32_t value) { return define(globals, Constant, wordType, {value}); }
  uint32_t pointTo(uint32_t position) {
    return define(body, AccessChain, pointerType, {buffer, constant(0), position});
  }

  List header, globals, body;
  std::map<std::pair<Op, List>, uint32_t> types;
  uint32_t nextId = 1, wordType = declare(TypeInt, {32, 0}), pointerType = 0, buffer = 0;
};

bool isWorthProbing(const Adapter &adapter) {
  const schema::TargetT &target = adapter.getSetup().target;
  auto offers = [&](const schema::MatrixShapeT &shape) {
    return std::ranges::any_of(target.matrixShapes, [&](const auto &own) { return *own == shape; });
  };
  if (target.subgroupSize != kThreads ||
      !offers({.m = 16, .n = 8, .k = 16, .operand = DataType::F16, .accumulator = DataType::F32}) ||
      !offers({.m = 16, .n = 8, .k = 32, .operand = DataType::I8, .accumulator = DataType::I32}))
    return false;
  using Subgroups = vk::PhysicalDeviceSubgroupProperties;
  auto chain = adapter.getGpu().getProperties2<vk::PhysicalDeviceProperties2, Subgroups>();
  return contains(target.features, schema::Feature::SubgroupArithmetic) &&
         (chain.get<Subgroups>().supportedOperations & vk::SubgroupFeatureFlagBits::eShuffle);
}

void runProbe(Context &context, Words &words) {
  Adapter &adapter = context.getAdapter();
  const vk::raii::Device &device = adapter.getDevice();
  auto kernel = std::make_unique<schema::KernelT>();
  kernel->name = "fragment_probe";
  kernel->spirv = assembleFragmentProbe();
  kernel->bindings = {schema::BindingKind::WriteBuffer};
  kernel->subgroupSize = kThreads;
  auto pipeline = adapter.getPipelineCache().getPipelines({&kernel, 1}).front();

  Buffer buffer(adapter, sizeof(words), Memory::Use::ReadBack);
  buffer.write(std::as_bytes(std::span(words)));
  vk::DescriptorPoolSize share{vk::DescriptorType::eStorageBuffer, 1};
  vk::raii::DescriptorPool pool(device,
                                vk::DescriptorPoolCreateInfo{.maxSets = 1}.setPoolSizes(share));
  vk::DescriptorSetAllocateInfo info{.descriptorPool = pool};
  vk::DescriptorSet set =
      device.allocateDescriptorSets(info.setSetLayouts(*pipeline->layout.set)).front().release();
  vk::DescriptorBufferInfo whole{buffer.getHandle(), 0, vk::WholeSize};
  device.updateDescriptorSets(
      vk::WriteDescriptorSet{.dstSet = set, .descriptorType = share.type}.setBufferInfo(whole), {});

  context.submitOnce([&](const Commands &commands) {
    constexpr auto kCompute = vk::PipelineBindPoint::eCompute;
    commands.bindPipeline(kCompute, pipeline->handle);
    commands.bindDescriptorSets(kCompute, pipeline->layout.pipeline, 0, set, {});
    commands.dispatch(1, 1, 1);
    recordBarrier(commands, kKernels, kHost);
  });
  context.finish();
  buffer.read(std::as_writable_bytes(std::span(words)));
}

} // namespace

std::vector<uint32_t> assembleFragmentProbe() { return Assembler().run(); }

bool hasFragmentLayout(Context &context) try {
  if (!isWorthProbing(context.getAdapter()))
    return false;
  // Each word is an ordinary number as one f32 and as two f16, and its bytes differ.
  Words words{};
  for (uint32_t i = 0; i < kMatrixWords; ++i)
    words[i] = 0x40803c00 + i * 0x10001;
  runProbe(context, words);
  uint32_t start = 0;
  for (const Fragment &fragment : kFragments) {
    start += kMatrixWords;
    for (uint32_t i = 0; i < fragment.countWords() * kThreads; ++i)
      if (words[start + i] != words[fragment.locate(i % kThreads, i / kThreads)])
        return false;
  }
  return true;
} catch (const vk::SystemError &error) {
  // A driver that refuses the probe may well compile other kernels.
  if (error.code() == vk::Result::eErrorDeviceLost)
    throw;
  return false;
}

} // namespace pumice::vulkan
