include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "pumice/Graph/IR/Function.td"
include "pumice/Graph/IR/GraphAttrInterfaces.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let summary = "The code of one GPU thread. It is used together with arith, math, scf and vector";
  let cppNamespace = "::pumice::kernel";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
}

def Kernel_LaunchAttr : AttrDef<Kernel_Dialect, "Launch",
    [DeclareAttrInterfaceMethods<Graph_Launcher>]> {
  let mnemonic = "launch";
  let summary = "The workgroup size and grid of a kernel, in its attribute kernel.launch";
  let parameters = (ins "int64_t":$threads, "::mlir::DenseI64ArrayAttr":$groups,
    DefaultValuedParameter<"int64_t", "0">:$subgroup_size,
    OptionalParameter<"::mlir::AffineMapAttr">:$needed);
  let description = "`needed` counts the workgroups with work, in terms of the kernel's sizes.";
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    int64_t getGroupsAlong(int64_t axis) const {
      return axis < getGroups().size() ? getGroups()[axis] : 1;
    }
  }];
}

def Kernel_MatrixType : TypeDef<Kernel_Dialect, "Matrix"> {
  let mnemonic = "matrix";
  let summary = "A cooperative matrix: the lhs, the rhs or the sum of an m x n x k product";
  let description = "Operands of f16 have sums of f32 or f16. Signed i8 operands have sums of i32.";
  let parameters = (ins StringRefParameter<>:$role, "int64_t":$m, "int64_t":$n, "int64_t":$k,
    "::mlir::Type":$element);
  let assemblyFormat = "`<` $role `,` $m `,` $n `,` $k `,` $element `>`";
  let genVerifyDecl = 1;
}

class Kernel_Op<string mnemonic, list<Trait> traits = []> : Op<Kernel_Dialect, mnemonic, traits>;

// An access is written as its memory, a place in that, and the types that it moves between.
class Kernel_ReadOp<string mnemonic, string memory, string place> : Kernel_Op<mnemonic> {
  let assemblyFormat = memory # place # " attr-dict `:` type(" # memory # ") `->` type($result)";
  let hasVerifier = 1;
}

class Kernel_WriteOp<string mnemonic, string memory, string place> : Kernel_Op<mnemonic> {
  let assemblyFormat =
    "$value `,` " # memory # place # " attr-dict `:` type($value) `->` type(" # memory # ")";
  let hasVerifier = 1;
}

def Kernel_Texel : VectorOfLengthAndType<[4], [F32]>;
defvar Kernel_TexelPlace = "`[` $x `,` $y `,` $layer `]`";

//===------------------------------------------------------------------------------------------===//
// Threads
//===------------------------------------------------------------------------------------------===//

class Kernel_IdOp<string mnemonic, string what> : Kernel_Op<mnemonic, [Pure]> {
  let summary = what;
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

def Kernel_ThreadIdOp : Kernel_IdOp<"thread_id", "The thread within its workgroup">;
def Kernel_SubgroupIdOp : Kernel_IdOp<"subgroup_id", "The subgroup within its workgroup">;
def Kernel_SubgroupThreadIdOp : Kernel_IdOp<"subgroup_thread_id", "The thread within its subgroup">;
def Kernel_GroupIdOp : Kernel_IdOp<"group_id", "The workgroup along one axis of the grid"> {
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<2>]>:$axis);
  let assemblyFormat = "$axis attr-dict";
}

def Kernel_SizeOp : Kernel_IdOp<"size", "One of the dispatch's sizes, which is within a range"> {
  let arguments = (ins I64Attr:$number, I64Attr:$min, I64Attr:$max);
  let assemblyFormat = "$number `from` $min `to` $max attr-dict";
}

def Kernel_BarrierOp : Kernel_Op<"barrier"> {
  let summary = "Waits for the whole workgroup, and for its writes to shared memory";
  let assemblyFormat = "attr-dict";
  let hasVerifier = 1;
}

def Kernel_FlagOp : Kernel_Op<"flag"> {
  let summary = "If the condition holds, fails the run with one of the dispatch's messages";
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<0>, IntMaxValue<255>]>:$number, I1:$failed);
  let assemblyFormat = "$number `if` $failed attr-dict";
}

def Kernel_SubgroupReduceOp : Kernel_Op<"subgroup_reduce"> {
  let arguments = (ins Graph_Function:$combiner, F32:$value);
  let results = (outs F32:$result);
  let assemblyFormat = "$combiner $value attr-dict";
}

def Kernel_SubgroupShuffleOp : Kernel_Op<"subgroup_shuffle"> {
  let summary = "The value of the subgroup's thread whose id differs from this one's in `bits`";
  let arguments = (ins F32:$value, I64Attr:$bits);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `xor` $bits attr-dict";
}

def Kernel_SubgroupAnyOp : Kernel_Op<"subgroup_any"> {
  let summary = "Whether the condition holds in any thread of the subgroup";
  let arguments = (ins I1:$condition);
  let results = (outs I1:$result);
  let assemblyFormat = "$condition attr-dict";
}

//===------------------------------------------------------------------------------------------===//
// Tensors, at logical coordinates
//===------------------------------------------------------------------------------------------===//

def Kernel_LaneOp : Kernel_IdOp<"lane", "The component, 0 to 3, in a vec4 access's coordinates"> {
  let hasVerifier = 1;
}

def Kernel_LoadOp : Kernel_ReadOp<"load", "$tensor",
    "`` custom<Coordinates>($map, $variables) (`else` `(` $fill^ `)`)?"> {
  let summary = "Loads elements. Out of range, it gives the fill, or else an arbitrary value";
  let arguments = (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$tensor, AffineMapAttr:$map,
    Variadic<Index>:$variables, OptionalAttr<TypedAttrInterface>:$fill);
  let results = (outs AnyType:$result);
}

def Kernel_StoreOp : Kernel_WriteOp<"store", "$tensor", "`` custom<Coordinates>($map, $variables)"> {
  let summary = "Stores elements. Out of range, it does nothing";
  let arguments = (ins AnyType:$value, Arg<AnyStaticShapeMemRef, "", [MemWrite]>:$tensor,
    AffineMapAttr:$map, Variadic<Index>:$variables);
}

//===------------------------------------------------------------------------------------------===//
// Memory. All accesses but samples must be in range.
//===------------------------------------------------------------------------------------------===//

def Kernel_Words : AnyTypeOf<[F32, I32, VectorOfLengthAndType<[2, 4], [F32, I32]>]>;

def Kernel_SharedOp : Kernel_Op<"shared"> {
  let summary = "An array in workgroup memory";
  let results = (outs Res<MemRefRankOf<[Kernel_Words], [1]>, "", [MemAlloc]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Kernel_BufferLoadOp : Kernel_ReadOp<"buffer_load", "$buffer", "`[` $position `]`"> {
  let summary = "Reads a buffer as an array of the result's type, or reads shared memory";
  let arguments = (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$buffer, Index:$position);
  let results = (outs Kernel_Words:$result);
}

def Kernel_BufferStoreOp : Kernel_WriteOp<"buffer_store", "$buffer", "`[` $position `]`"> {
  let arguments = (ins Kernel_Words:$value, Arg<AnyStaticShapeMemRef, "", [MemWrite]>:$buffer,
    Index:$position);
}

def Kernel_TextureLoadOp : Kernel_ReadOp<"texture2d_load", "$image", Kernel_TexelPlace> {
  let arguments = (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$image, Index:$x, Index:$y,
    Index:$layer);
  let results = (outs Kernel_Texel:$result);
}

def Kernel_TextureSampleOp : Kernel_ReadOp<"texture2d_sample", "$image", Kernel_TexelPlace> {
  let summary = "Samples the texel at normalized coordinates x and y, or zeros outside the image";
  let arguments = (ins Arg<AnyStaticShapeMemRef, "", [MemRead]>:$image, F32:$x, F32:$y,
    F32:$layer);
  let results = (outs Kernel_Texel:$result);
}

def Kernel_TextureStoreOp : Kernel_WriteOp<"texture2d_store", "$image", Kernel_TexelPlace> {
  let arguments = (ins Kernel_Texel:$value, Arg<AnyStaticShapeMemRef, "", [MemWrite]>:$image,
    Index:$x, Index:$y, Index:$layer);
}

def Kernel_PackHalvesOp : Kernel_Op<"pack_halves", [Pure]> {
  let summary = "Packs two floats into a word as f16, with the first in the low half";
  let arguments = (ins VectorOfLengthAndType<[2], [F32]>:$pair);
  let results = (outs I32:$word);
  let assemblyFormat = "$pair attr-dict `:` type($pair)";
}

def Kernel_UnpackHalvesOp : Kernel_Op<"unpack_halves", [Pure]> {
  let arguments = (ins I32:$word);
  let results = (outs VectorOfLengthAndType<[2], [F32]>:$pair);
  let assemblyFormat = "$word attr-dict `:` type($pair)";
}

def Kernel_ScaleHalvesOp : Kernel_Op<"scale_halves", [Pure]> {
  let summary = "Computes (value - offset) * scale in f16, on words that each hold a pair";
  let arguments = (ins I32:$value, I32:$offset, I32:$scale);
  let results = (outs I32:$result);
  let assemblyFormat = "$value `,` $offset `,` $scale attr-dict";
}

def Kernel_DotOp : Kernel_Op<"dot", [Pure]> {
  let summary = "The dot product of four packed unsigned bytes with four packed signed bytes";
  let description = "With `signed_lhs`, the bytes of lhs are signed too.";
  let arguments = (ins I32:$lhs, I32:$rhs, UnitAttr:$signed_lhs);
  let results = (outs I32:$sum);
  let assemblyFormat = "$lhs `,` $rhs attr-dict";
}

//===------------------------------------------------------------------------------------------===//
// Cooperative matrices. Offsets and strides count the 16-byte elements of a shared array.
//===------------------------------------------------------------------------------------------===//

def Kernel_Tile : MemRefRankOf<[VectorOfLengthAndType<[4], [I32]>], [1]>;

def Kernel_MatrixZeroOp : Kernel_Op<"matrix_zero", [Pure]> {
  let results = (outs Kernel_MatrixType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Kernel_MatrixLoadOp : Kernel_Op<"matrix_load"> {
  let arguments = (ins Arg<Kernel_Tile, "", [MemRead]>:$tile, Index:$offset, I64Attr:$stride,
    UnitAttr:$column_major);
  let results = (outs Kernel_MatrixType:$result);
  let assemblyFormat = [{
    $tile `[` $offset `]` `stride` $stride (`column_major` $column_major^)? attr-dict
    `:` type($tile) `->` qualified(type($result))
  }];
}

def Kernel_MatrixStoreOp : Kernel_Op<"matrix_store"> {
  let arguments = (ins Kernel_MatrixType:$value, Arg<Kernel_Tile, "", [MemWrite]>:$tile,
    Index:$offset, I64Attr:$stride);
  let assemblyFormat = [{
    $value `,` $tile `[` $offset `]` `stride` $stride attr-dict
    `:` qualified(type($value)) `->` type($tile)
  }];
}

def Kernel_MatrixScaleOp : Kernel_Op<"matrix_scale",
    [AllTypesMatch<["value", "factors", "result"]>]> {
  let summary = "Multiplies element by element";
  let arguments = (ins Kernel_MatrixType:$value, Kernel_MatrixType:$factors);
  let results = (outs Kernel_MatrixType:$result);
  let assemblyFormat = "$value `,` $factors attr-dict `:` qualified(type($value))";
}

def Kernel_MatrixMulAddOp : Kernel_Op<"matrix_mul_add", [AllTypesMatch<["sum", "result"]>]> {
  let arguments = (ins Kernel_MatrixType:$lhs, Kernel_MatrixType:$rhs, Kernel_MatrixType:$sum);
  let results = (outs Kernel_MatrixType:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $sum attr-dict
    `:` qualified(type($lhs)) `,` qualified(type($rhs)) `,` qualified(type($sum))
  }];
}

//===------------------------------------------------------------------------------------------===//
// Fragments: cooperative matrices whose layout is known, as each thread's words. See Fragments.h.
//===------------------------------------------------------------------------------------------===//

def Kernel_Lhs : VectorOfLengthAndType<[4], [I32]>;
def Kernel_Rhs : VectorOfLengthAndType<[2], [I32]>;

def Kernel_FragmentLoadOp : Kernel_Op<"fragment_load"> {
  let summary = "Loads 16 lines of 16 f16 from a shared array, as an lhs or as two rhs";
  let description = [{
    An lhs has a line for each row. An rhs has one for each column, or with `transposed` for each
    row. The last two words of the result are the rhs of the columns from 8 on.
  }];
  let arguments = (ins Arg<Kernel_Tile, "", [MemRead]>:$tile, Index:$offset, I64Attr:$stride,
    UnitAttr:$rhs, UnitAttr:$transposed);
  let results = (outs Kernel_Lhs:$result);
  let assemblyFormat = [{
    $tile `[` $offset `]` `stride` $stride attr-dict `:` type($tile) `->` type($result)
  }];
}

def Kernel_FragmentMulAddOp : Kernel_Op<"fragment_mul_add",
    [NoMemoryEffect, AllTypesMatch<["sum", "result"]>]> {
  let summary = "Adds a product to 16 x 8 sums: of f16 if those are f32, and of i8 if they are i32";
  let arguments = (ins Kernel_Lhs:$lhs, Kernel_Rhs:$rhs, VectorOfLengthAndType<[4], [F32, I32]>:$sum);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` $sum attr-dict `:` type($lhs) `,` type($rhs) `,` type($sum)
  }];
}
