#include "core/Module.h"

#include "core/Damage.h"
#include "core/Verifier.h"
#include "schema/Container.h"

#include <cstring>

namespace pumice {
namespace {

using enum Error::Kind;

struct Sections {
  schema::Preamble preamble;
  std::span<const std::byte> header;
  std::span<const std::byte> weights;
};

Sections splitFile(std::span<const std::byte> file) {
  std::string_view text(reinterpret_cast<const char *>(file.data()), file.size());
  if (text.starts_with("version https://git-lfs"))
    fail(BadInput, "this is a Git LFS pointer, not the module\n  fetch it with `git lfs pull`");
  if (!text.starts_with({schema::kMagic.data(), schema::kMagic.size()}))
    fail(BadInput, "this is not a Pumice module\n  make one with `pumice compile`");

  schema::Preamble preamble;
  if (file.size() < sizeof(preamble))
    failDamaged("it is truncated");
  std::memcpy(&preamble, file.data(), sizeof(preamble));
  if (preamble.version != schema::kFormatVersion)
    fail(Unsupported, "the module has format version ", preamble.version,
         ", and this runtime reads version ", schema::kFormatVersion,
         "\n  compile the model again with this release of Pumice");

  uint64_t offset = preamble.weightsOffset();
  if (offset > file.size() || preamble.weightBytes > file.size() - offset)
    failDamaged("it is truncated");
  if (preamble.weightBytes < file.size() - offset)
    failDamaged("it goes on after its weights");
  return {preamble, file.subspan(sizeof(preamble), preamble.headerBytes), file.subspan(offset)};
}

void compareChecksums(const Sections &sections) {
  if (schema::checksum(sections.header) != sections.preamble.headerChecksum)
    failDamaged("its header does not match its checksum");
  if (schema::checksum(sections.weights) != sections.preamble.weightChecksum)
    failDamaged("its weights do not match their checksum");
}

/// FlatBuffers verifies the alignment of a vector's length, but not that of wider elements.
template <typename Element>
bool isAligned(const flatbuffers::Vector<Element> *vector) {
  return !vector || vector->empty() ||
         reinterpret_cast<uintptr_t>(vector->Data()) % sizeof(Element) == 0;
}

bool areVectorsAligned(const schema::Module &header) {
  auto all = [](const auto *tables, auto holds) {
    return !tables || std::all_of(tables->begin(), tables->end(), holds);
  };
  auto shape = [](const schema::Port *port) { return isAligned(port->shape()); };
  auto offsets = [](const schema::Step *step) {
    return !step->action_as_Dispatch() || isAligned(step->action_as_Dispatch()->offsets());
  };
  return all(header.plans(), [&](const schema::Plan *plan) {
    return all(plan->inputs(), shape) && all(plan->outputs(), shape) && all(plan->steps(), offsets);
  });
}

schema::ModuleT unpackHeader(std::span<const std::byte> bytes) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    failDamaged("its header is too large");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t *>(bytes.data()), bytes.size());
  if (!schema::VerifyModuleBuffer(verifier) || !areVectorsAligned(*schema::GetModule(bytes.data())))
    failDamaged("its header is not a valid FlatBuffer");
  schema::ModuleT header;
  schema::GetModule(bytes.data())->UnPackTo(&header);
  return header;
}

} // namespace

Module::Module(std::shared_ptr<const std::byte[]> bytes, size_t size)
    : bytes(std::move(bytes)), size(size) {
  Sections sections = splitFile({this->bytes.get(), size});
  header = unpackHeader(sections.header);
  weights = sections.weights;
  verifyHeader(header, weights.size());
}

std::shared_ptr<Module> Module::adopt(const MappedFile &file) {
  compareChecksums(splitFile({file.bytes.get(), file.size}));
  auto module = std::make_shared<Module>(file.bytes, file.size);
  if (module->needsHostCode())
    fail(Unsupported, "the module is for the target 'llvm', whose code no file holds"
                      "\n  compile the model in the process that runs it");
  return module;
}

std::shared_ptr<Module> Module::open(const std::filesystem::path &path) {
  MappedFile file = mapFile(path);
  try {
    return adopt(file);
  } catch (const Error &error) {
    fail(error.getKind(), "cannot load '", path.string(), "': ", error.what());
  }
}

std::shared_ptr<Module> Module::open(int file, uint64_t offset, size_t size) {
  MappedFile range = mapFileRange(file, offset, size);
  // The header is read in place, and holds 64-bit numbers.
  return offset % sizeof(uint64_t) == 0 ? adopt(range) : read({range.bytes.get(), size});
}

std::shared_ptr<Module> Module::read(std::span<const std::byte> file) {
  std::shared_ptr<std::byte[]> copy(new std::byte[file.size()]);
  std::ranges::copy(file, copy.get());
  return adopt({copy, file.size()});
}

void Module::save(const std::filesystem::path &path) const {
  if (needsHostCode())
    fail(Unsupported, "a module for the target 'llvm' cannot be saved: its code lives only in this "
                      "process\n  compile for the target 'vulkan' to get a file");
  writeFile(path, {getBytes()});
}

bool Module::needsHostCode() const {
  return std::ranges::any_of(
      header.plans, [](const auto &plan) { return plan->needs->backend == schema::Backend::LLVM; });
}

} // namespace pumice
