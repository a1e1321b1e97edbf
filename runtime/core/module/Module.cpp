#include "core/module/Module.h"

#include "core/FileSnapshot.h"
#include "core/module/Format1.h"
#include "core/module/FormatErrors.h"
#include "core/module/UnknownValues.h"
#include "core/module/Verifier.h"
#include "schema/Container.h"

#include <cstring>

namespace pumice {
namespace {

using enum Error::Kind;

/// A module up to this size is copied, so that many small ones do not use up the file descriptors.
constexpr uint64_t kMaxCopiedBytes = 1 << 20;

struct Sections {
  schema::Preamble preamble;
  ByteSource header;
  ByteSource weights;
};

Sections splitFile(ByteSource file) {
  std::vector<std::byte> start = file.first(sizeof(schema::Preamble)).copy();
  std::string_view text(reinterpret_cast<const char *>(start.data()), start.size());
  if (text.starts_with("version https://git-lfs"))
    fail(BadInput, "this is a Git LFS pointer, not the module\n  fetch it with `git lfs pull`");
  if (!text.starts_with({schema::kMagic.data(), schema::kMagic.size()}))
    fail(BadInput, "this is not a Pumice module\n  make one with `pumice compile`");

  schema::Preamble preamble;
  if (file.size() < sizeof(preamble))
    failDamaged("it is truncated");
  std::memcpy(&preamble, start.data(), sizeof(preamble));
  if (preamble.version < 1 || preamble.version > schema::kFormatVersion)
    fail(Unsupported, "the module has format version ", preamble.version,
         ", and this runtime reads versions 1 to ", schema::kFormatVersion,
         "\n  update Pumice, or compile the model again with this release");

  uint64_t offset = preamble.weightsOffset();
  if (offset > file.size() || preamble.weightBytes > file.size() - offset)
    failDamaged("it is truncated");
  if (preamble.weightBytes < file.size() - offset)
    failDamaged("it goes on after its weights");
  return {preamble, file.subspan(sizeof(preamble), preamble.headerBytes), file.subspan(offset)};
}

/// What schema::checksum gives for the same bytes in memory.
uint64_t computeChecksum(ByteSource bytes) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  bytes.forEachPiece([&](auto piece) { XXH3_64bits_update(&state, piece.data(), piece.size()); });
  return XXH3_64bits_digest(&state);
}

void compareChecksums(const Sections &sections) {
  if (computeChecksum(sections.header) != sections.preamble.headerChecksum)
    failDamaged("its header does not match its checksum");
  if (computeChecksum(sections.weights) != sections.preamble.weightChecksum)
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
  auto ports = [&](const auto *owner) {
    return all(owner->inputs(), shape) && all(owner->outputs(), shape);
  };
  return all(header.plans(), [&](const schema::Plan *plan) {
    return ports(plan) && all(plan->entries(), ports) && all(plan->steps(), offsets);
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

std::shared_ptr<Module> openPart(int file, std::string name, uint64_t offset, uint64_t size) {
  auto snapshot = std::make_shared<FileSnapshot>(file, std::move(name), offset, size);
  // Comparing the checksums reads every block, which settles what the snapshot holds.
  ByteSource bytes(*snapshot);
  return size <= kMaxCopiedBytes ? Module::read(bytes) : Module::adopt(snapshot, bytes);
}

} // namespace

Module::Module(std::shared_ptr<const void> owner, ByteSource bytes)
    : owner(std::move(owner)), bytes(bytes) {
  Sections sections = splitFile(bytes);
  // The header holds 64-bit numbers, and the copy is aligned for them wherever the module starts.
  *header = unpackHeader(sections.header.copy());
  weights = sections.weights;
  if (sections.preamble.version == 1)
    for (const auto &plan : header->plans)
      upgradeFormat1(*plan);
  skipUnknownPlans();
  verifyHeader(*header, weights.size());
}

void Module::skipUnknownPlans() {
  std::erase_if(header->plans, [&](const auto &plan) {
    std::string_view unknown = findUnknownValue(*plan);
    if (!unknown.empty())
      skipped += concat("\n    the plan for '", plan->needs->name, "' has ", unknown);
    return !unknown.empty();
  });
  if (header->plans.empty() && !skipped.empty())
    fail(Unsupported, "the module is of a later release:", skipped,
         "\n  update Pumice, or compile the model again with this release");
}

size_t Module::findEntry(std::optional<std::string_view> name) const {
  const Entries &entries = getEntries();
  for (size_t index = 0; index < entries.size(); ++index)
    if (name ? entries[index]->name == *name : entries.size() == 1)
      return index;
  std::string names = join(entries, "', '", &schema::EntryT::name);
  if (name)
    fail(BadInput, "there is no entry point '", *name, "'\n  choose from '", names, "'");
  fail(BadInput, "the module has several entry points\n  name one of '", names, "'");
}

std::shared_ptr<Module> Module::adopt(std::shared_ptr<const void> owner, ByteSource file) {
  compareChecksums(splitFile(file));
  auto module = std::make_shared<Module>(std::move(owner), file);
  if (module->needsHostCode())
    fail(Unsupported, "the module is for the target 'llvm', whose code no file holds"
                      "\n  compile the model in the process that runs it");
  return module;
}

std::shared_ptr<Module> Module::open(const std::filesystem::path &path) {
  FileDescriptor file = openForReading(path);
  uint64_t size = getFileSize(file, path);
  try {
    return openPart(file, path.string(), 0, size);
  } catch (const Error &error) {
    fail(error.getKind(), "cannot load '", path.string(), "': ", error.what());
  }
}

std::shared_ptr<Module> Module::open(int file, uint64_t offset, size_t size) {
  return openPart(file, concat("file descriptor ", file), offset, size);
}

std::shared_ptr<Module> Module::read(ByteSource file) {
  std::shared_ptr<std::byte[]> copy(new std::byte[file.size()]);
  file.copyTo(copy.get());
  return adopt(copy, std::span(copy.get(), file.size()));
}

std::shared_ptr<const Module> Module::withoutWeights() const {
  auto copy = std::make_shared<Module>(*this);
  copy->owner = nullptr;
  copy->bytes = copy->weights = ByteSource();
  return copy;
}

void Module::save(const std::filesystem::path &path) const {
  if (needsHostCode())
    fail(Unsupported, "a module for the target 'llvm' cannot be saved: its code lives only in this "
                      "process\n  compile for the target 'vulkan' to get a file");
  writeFile(path, {getBytes()});
}

bool Module::needsHostCode() const {
  return std::ranges::any_of(header->plans, [](const auto &plan) {
    return plan->needs->backend == schema::Backend::LLVM;
  });
}

} // namespace pumice
