#ifndef PUMICE_CORE_MODULE_MODULE_H
#define PUMICE_CORE_MODULE_MODULE_H

#include "core/File.h"
#include "schema/Module_generated.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace pumice {

using Plans = std::vector<std::unique_ptr<schema::PlanT>>;
using Entries = std::vector<std::unique_ptr<schema::EntryT>>;
using Ports = std::vector<std::unique_ptr<schema::PortT>>;

/// A compiled model. It is immutable, and every index, enum, size and offset in it is verified.
class Module {
public:
  /// Takes the bytes of a module file. They were made in this process, so their checksums are not
  /// compared.
  Module(const std::shared_ptr<const std::byte[]> &bytes, size_t size)
      : Module(bytes, std::span(bytes.get(), size)) {}
  /// Likewise for bytes that `owner` keeps.
  Module(std::shared_ptr<const void> owner, ByteSource bytes);
  virtual ~Module() = default;

  /// Opens a file and compares its checksums. Large weights stay in the file, so using them throws
  /// if that has been written over since.
  static std::shared_ptr<Module> open(const std::filesystem::path &path);
  /// Likewise for a part of an open file, such as an asset in an APK.
  static std::shared_ptr<Module> open(int file, uint64_t offset, size_t size);
  /// Copies a file's bytes and compares their checksums.
  static std::shared_ptr<Module> read(ByteSource file);
  /// Likewise, but shares the bytes, which `owner` keeps.
  static std::shared_ptr<Module> adopt(std::shared_ptr<const void> owner, ByteSource file);

  /// The same plans, at the same addresses, without the file. It has no bytes and no weights.
  std::shared_ptr<const Module> withoutWeights() const;

  /// The whole file.
  ByteSource getBytes() const { return bytes; }
  /// Replaces the file atomically.
  void save(const std::filesystem::path &path) const;

  /// The plans that this release understands: at least one, best first.
  const Plans &getPlans() const { return header->plans; }
  /// A line for each other plan, which starts with a line break and says why it was skipped.
  const std::string &describeSkippedPlans() const { return skipped; }

  /// Those of the first plan. Every plan has the same names and ports, in the same order.
  const Entries &getEntries() const { return header->plans.front()->entries; }
  /// The number of the entry point with this name, or without a name, of the only one. Throws if
  /// there is no such entry point.
  size_t findEntry(std::optional<std::string_view> name) const;

  const std::vector<std::unique_ptr<schema::PropertyT>> &getMetadata() const {
    return header->metadata;
  }

  /// The contents of a tensor that has a `weightOffset`.
  ByteSource getWeight(const schema::TensorT &tensor) const {
    return weights.subspan(*tensor.weightOffset, tensor.bytes);
  }

private:
  void skipUnknownPlans();
  bool needsHostCode() const;

  std::shared_ptr<const void> owner;
  ByteSource bytes;
  std::shared_ptr<schema::ModuleT> header = std::make_shared<schema::ModuleT>();
  std::string skipped;
  ByteSource weights;
};

} // namespace pumice

#endif // PUMICE_CORE_MODULE_MODULE_H
