// Emits the ops of the kernel dialect: thread ids and memory accesses. EmitMatrices.cpp has the
// rest.

#include "Emitter.h"

#include "schema/Sizes.h"

namespace pumice::spirv {
namespace {

using namespace kernel;
using enum spv::Op;
using spv::Decoration;
using spv::StorageClass;

int64_t bytesOf(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return 4 * (vector ? vector.getNumElements() : 1);
}

bool isArrayed(Value image) { return Layout::of(image).getImageShape()[0] > 1; }

std::optional<spv::Op> subgroupInstruction(graph::Function combiner) {
  switch (combiner) {
  case graph::Function::Add:
    return OpGroupNonUniformFAdd;
  case graph::Function::Mul:
    return OpGroupNonUniformFMul;
  case graph::Function::Max:
    return OpGroupNonUniformFMax;
  case graph::Function::Min:
    return OpGroupNonUniformFMin;
  default:
    return std::nullopt;
  }
}

} // namespace

Result Emitter::builtin(spv::BuiltIn which, Type type) {
  auto [entry, isNew] = builtins.try_emplace(which);
  if (isNew) {
    entry->second = code.variable(StorageClass::Input, typeOf(type));
    code.annotate(OpDecorate, {entry->second, Decoration::BuiltIn, which});
  }
  return code.emit(OpLoad, typeOf(type), {entry->second});
}

/// Returns the variable through which a binding is accessed as `type`. `decorate` is called only
/// when the variable is new.
Result Emitter::descriptor(int64_t binding, StorageClass storage, TypeId type,
                           function_ref<void(Result)> decorate) {
  auto [entry, isNew] = descriptors.try_emplace({binding, type});
  Result &variable = entry->second;
  if (isNew) {
    variable = code.variable(storage, type);
    code.annotate(OpDecorate, {variable, Decoration::DescriptorSet, 0});
    code.annotate(OpDecorate, {variable, Decoration::Binding, binding});
    if (decorate)
      decorate(variable);
  }
  return variable;
}

/// Loads one of the dispatch's sizes from its uniform SizesRecord, which starts with two vectors of
/// four sizes.
Result Emitter::size(int64_t number) {
  static_assert(schema::kMaxRank == 2 * kComponents);
  constexpr size_t kLastStride = offsetof(schema::SizesRecord, count) - sizeof(uint32_t);
  // Declare the sizes as signed, to give their array a type of its own. Types are deduplicated, and
  // a shared array must not get this one's ArrayStride decoration.
  TypeId scalar = typeOf(b.getI32Type()), element = code.type(OpTypeInt, {32, /*signed=*/1});
  TypeId vectors =
      code.type(OpTypeArray, {code.type(OpTypeVector, {element, kComponents}), word(2)},
                [&](TypeId id) { code.annotate(OpDecorate, {id, Decoration::ArrayStride, 16}); });
  TypeId block = code.type(OpTypeStruct, {vectors, scalar}, [&](TypeId id) {
    code.annotate(OpDecorate, {id, Decoration::Block});
    code.annotate(OpMemberDecorate, {id, 0, Decoration::Offset, 0});
    code.annotate(OpMemberDecorate, {id, 1, Decoration::Offset, kLastStride});
  });
  Result record = descriptor(function.getNumArguments() + number / schema::kMaxRank,
                             StorageClass::Uniform, block);
  auto load = [&](TypeId type, const Words &path) {
    return code.emit(OpLoad, type,
                     {code.emit(OpAccessChain, code.pointer(StorageClass::Uniform, type), path)});
  };

  // NVIDIA's driver 580 merges the loads of two adjacent words, and may load the first when it
  // needs only the second. So each odd-numbered size gets an address that the driver cannot relate
  // to its neighbour's, by adding the top bit of the record's last stride. That bit is always 0,
  // because the stride is 0 or 1, and it is in the same cache line as the sizes.
  Result vector = word(number / kComponents % 2);
  if (number % 2 == 1) {
    Result stride = load(scalar, {record, word(1)});
    Result zero = code.emit(OpShiftRightLogical, scalar, {stride, word(31)});
    vector = code.emit(OpIAdd, scalar, {vector, zero});
  }
  return code.emit(OpBitcast, scalar,
                   {load(element, {record, word(0), vector, word(number % kComponents)})});
}

/// Sets a flag in the storage texel buffer of run-time checks. It needs no atomic, because all
/// threads write the same value.
void Emitter::emitFlag(FlagOp flag) {
  code.require(spv::Capability::ImageBuffer);
  TypeId type = code.type(OpTypeImage, {typeOf(b.getI32Type()), spv::Dim::Buffer, /*depth=*/0,
                                        /*arrayed=*/0, /*multisampled=*/0, /*sampled=*/2,
                                        spv::ImageFormat::R32ui});
  Result flags =
      descriptor(flagsBinding, StorageClass::UniformConstant, type, [&](Result variable) {
        code.annotate(OpDecorate, {variable, Decoration::NonReadable});
      });
  Label failed = code.newLabel(), after = code.newLabel();
  code.emit(OpSelectionMerge, {after, spv::SelectionControlMask::MaskNone});
  code.emit(OpBranchConditional, {(*this)[flag.getFailed()], failed, after});
  code.beginBlock(failed);
  code.emit(OpImageWrite, {code.emit(OpLoad, type, {flags}), word(flag.getNumber()),
                           constant(b.getI32VectorAttr({1, 1, 1, 1}))});
  code.emit(OpBranch, {after});
  code.beginBlock(after);
}

std::optional<Result> Emitter::emitThreads(Operation *op) {
  Type i32 = b.getI32Type();
  auto ofSubgroup = [&](spv::BuiltIn which) {
    code.require(spv::Capability::GroupNonUniform);
    return builtin(which, i32);
  };
  return TypeSwitch<Operation *, std::optional<Result>>(op)
      .Case([&](ThreadIdOp) { return builtin(spv::BuiltIn::LocalInvocationIndex, i32); })
      .Case([&](SubgroupIdOp) { return ofSubgroup(spv::BuiltIn::SubgroupId); })
      .Case([&](SubgroupThreadIdOp) { return ofSubgroup(spv::BuiltIn::SubgroupLocalInvocationId); })
      .Case([&](GroupIdOp id) {
        Result all = builtin(spv::BuiltIn::WorkgroupId, VectorType::get(3, i32));
        return code.emit(OpCompositeExtract, typeOf(i32), {all, id.getAxis()});
      })
      .Case([&](SizeOp read) { return size(read.getNumber()); })
      .Case([&](FlagOp flag) {
        emitFlag(flag);
        return Result();
      })
      .Case([&](BarrierOp) {
        using enum spv::MemorySemanticsMask;
        Result scope = word(spv::Scope::Workgroup);
        code.emit(OpControlBarrier, {scope, scope, word(AcquireRelease | WorkgroupMemory)});
        return Result();
      })
      .Case([&](SubgroupShuffleOp shuffle) {
        code.require(spv::Capability::GroupNonUniformShuffle);
        return code.emit(
            OpGroupNonUniformShuffleXor, typeOf(shuffle.getType()),
            {word(spv::Scope::Subgroup), (*this)[shuffle.getValue()], word(shuffle.getBits())});
      })
      .Case([&](SubgroupAnyOp any) {
        code.require(spv::Capability::GroupNonUniformVote);
        return code.emit(OpGroupNonUniformAny, typeOf(any.getType()),
                         {word(spv::Scope::Subgroup), (*this)[any.getCondition()]});
      })
      .Case([&](SubgroupReduceOp reduce) -> std::optional<Result> {
        std::optional<spv::Op> instruction = subgroupInstruction(reduce.getCombiner());
        if (!instruction)
          return std::nullopt;
        code.require(spv::Capability::GroupNonUniformArithmetic);
        return code.emit(
            *instruction, typeOf(reduce.getType()),
            {word(spv::Scope::Subgroup), spv::GroupOperation::Reduce, (*this)[reduce.getValue()]});
      })
      .Default([](Operation *) { return std::nullopt; });
}

Result Emitter::bind(Value argument, StorageClass storage, TypeId type) {
  int64_t binding = cast<BlockArgument>(argument).getArgNumber();
  return descriptor(binding, storage, type, [&](Result variable) {
    if (isRelaxedImage(argument))
      code.annotate(OpDecorate, {variable, Decoration::RelaxedPrecision});
    bool isRead = llvm::any_of(argument.getUsers(),
                               llvm::IsaPred<BufferLoadOp, TextureLoadOp, TextureSampleOp>);
    if (isWritten(argument))
      code.annotate(OpDecorate, {variable, isRead ? Decoration::Aliased : Decoration::NonReadable});
    else if (storage == StorageClass::StorageBuffer)
      code.annotate(OpDecorate, {variable, Decoration::NonWritable});
  });
}

Result Emitter::elementPointer(Value buffer, Value position, Type type) {
  TypeId element = typeOf(type);
  if (buffer.getDefiningOp<SharedOp>())
    return code.emit(OpAccessChain, code.pointer(StorageClass::Workgroup, element),
                     {(*this)[buffer], (*this)[position]});
  TypeId array = code.type(OpTypeRuntimeArray, {element}, [&](TypeId id) {
    code.annotate(OpDecorate, {id, Decoration::ArrayStride, bytesOf(type)});
  });
  TypeId block = code.type(OpTypeStruct, {array}, [&](TypeId id) {
    code.annotate(OpDecorate, {id, Decoration::Block});
    code.annotate(OpMemberDecorate, {id, 0, Decoration::Offset, 0});
  });
  return code.emit(OpAccessChain, code.pointer(StorageClass::StorageBuffer, element),
                   {bind(buffer, StorageClass::StorageBuffer, block), word(0), (*this)[position]});
}

/// Returns the memory operands for an access to `buffer`. Under the Vulkan memory model, a barrier
/// orders only the shared memory accesses that carry these operands.
Words Emitter::accessOperands(Value buffer, bool writes) {
  if (!buffer.getDefiningOp<SharedOp>() || !code.has(spv::Capability::VulkanMemoryModel))
    return {};
  using enum spv::MemoryAccessMask;
  return {NonPrivatePointer | (writes ? MakePointerAvailable : MakePointerVisible),
          word(spv::Scope::Workgroup)};
}

/// Loads the handle of an image. An image that is read is bound as a sampled image, so that its
/// reads go through the texture cache.
Result Emitter::image(Value argument, bool withSampler) {
  using enum spv::ImageFormat;
  bool writes = isWritten(argument);
  spv::ImageFormat format = Layout::of(argument).getStorage().isF16() ? Rgba16f : Rgba32f;
  TypeId type = code.type(OpTypeImage, {typeOf(b.getF32Type()), spv::Dim::Dim2D, /*depth=*/0,
                                        isArrayed(argument), /*multisampled=*/0, writes ? 2 : 1,
                                        writes ? format : Unknown});
  TypeId bound = writes ? type : code.type(OpTypeSampledImage, {type});
  Result handle = code.emit(OpLoad, bound, {bind(argument, StorageClass::UniformConstant, bound)});
  return writes || withSampler ? handle : code.emit(OpImage, type, {handle});
}

template <typename Op>
Result Emitter::texelCoordinates(Op op) {
  Words parts = {(*this)[op.getX()], (*this)[op.getY()]};
  if (isArrayed(op.getImage()))
    parts.push_back((*this)[op.getLayer()]);
  return code.emit(OpCompositeConstruct,
                   typeOf(VectorType::get(std::ssize(parts), op.getX().getType())), parts);
}

std::optional<Result> Emitter::emitMemory(Operation *op) {
  return TypeSwitch<Operation *, std::optional<Result>>(op)
      .Case([&](SharedOp shared) {
        Type element = elementTypeOf(shared);
        binary.sharedBytes += roundUp(sizeOf(shared) * bytesOf(element), 16);
        return code.variable(StorageClass::Workgroup,
                             code.type(OpTypeArray, {typeOf(element), word(sizeOf(shared))}));
      })
      .Case([&](BufferLoadOp load) {
        Words operands = {elementPointer(load.getBuffer(), load.getPosition(), load.getType())};
        operands.append(accessOperands(load.getBuffer(), /*writes=*/false));
        return code.emit(OpLoad, typeOf(load.getType()), operands);
      })
      .Case([&](BufferStoreOp store) {
        Value value = store.getValue();
        Words operands = {elementPointer(store.getBuffer(), store.getPosition(), value.getType()),
                          (*this)[value]};
        operands.append(accessOperands(store.getBuffer(), /*writes=*/true));
        code.emit(OpStore, operands);
        return Result();
      })
      .Case([&](TextureLoadOp load) {
        return code.emit(
            OpImageFetch, typeOf(load.getType()),
            {image(load.getImage()), texelCoordinates(load), spv::ImageOperandsMask::Lod, word(0)});
      })
      .Case([&](TextureSampleOp sample) {
        return code.emit(OpImageSampleExplicitLod, typeOf(sample.getType()),
                         {image(sample.getImage(), /*withSampler=*/true), texelCoordinates(sample),
                          spv::ImageOperandsMask::Lod, constant(b.getF32FloatAttr(0))});
      })
      .Case([&](TextureStoreOp store) {
        code.emit(OpImageWrite,
                  {image(store.getImage()), texelCoordinates(store), (*this)[store.getValue()]});
        return Result();
      })
      .Default([](Operation *) { return std::nullopt; });
}

} // namespace pumice::spirv
